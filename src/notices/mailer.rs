//! The worker that reads the owner's answers and mails notices. It runs whenever a pending item, a health condition or
//! the config changes.

use anyhow::Result;
use tokio::time::sleep;

use super::{
    answers, digest, item,
    overview::{GATHER, News},
    own_mail,
};
use crate::{
    config::{Config, Live},
    health::Health,
    queue::Trouble,
    store::{Store, Told, Tx},
    time::Time,
};

/// Names this worker in health conditions.
const NAME: &str = "notices";

pub async fn mail_owner(store: Store, live: Live) {
    let (mut news, mut trouble) = (News::new(&store, live), Trouble::new(NAME, &store));
    loop {
        let (config, health) = (news.config(), store.health().clone());
        let due = match store.write(move |tx| mail_what_is_due(tx, &config, &health)).await {
            Ok(due) => {
                trouble.end();
                due
            }
            Err(error) => Some(store.now() + trouble.report(&error)),
        };
        news.next(due).await;
        sleep(GATHER).await;
    }
}

/// Returns when a limit that holds some mail back will lift.
fn mail_what_is_due(tx: &Tx, config: &Config, health: &Health) -> Result<Option<Time>> {
    for answer in tx.take_notice_answers()? {
        answers::act_on(tx, &answer)?;
    }
    let mut items_due = None;
    // Without an address for notices, only failures are mailed.
    let unmailed = if config.notify.mail.is_some() { tx.unmailed_besides_strangers()? } else { tx.unmailed_parked()? };
    for waiting in unmailed {
        if own_mail::report_failure(tx, config, &waiting)? {
            tx.mark_told(&waiting, Told::Mailed)?;
        } else if let Some(owner) = item::decider(tx, config, &waiting)? {
            items_due = item::limit_lifts_at(tx)?;
            if items_due.is_none() {
                item::mail(tx, waiting, owner)?;
            }
        }
    }
    Ok(digest::mail_if_due(tx, config, health)?.into_iter().chain(items_due).min())
}
