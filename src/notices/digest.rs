//! Mails a summary of what waits and what is broken. A digest quotes no mail, and a reply to it decides nothing.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    item,
    overview::Overview,
    post::{self, DIGEST_SUBJECT},
    unanswered,
};
use crate::{
    config::Config,
    health::Health,
    mail::Address,
    state::{
        reasons::{Reason, Undelivered},
        send,
    },
    store::{Author, Db, Mailbox, Notice, NoticeKind, PendingItem, Told, Tx},
    time::{DAY, MINUTE, Time},
};

/// Held strangers alone cause at most so many digests a day, so that spam cannot spend the sending quota.
const STRANGER_DIGESTS_PER_DAY: u32 = 4;

/// Returns when to look again, if a limit holds a digest back.
pub fn mail_if_due(tx: &Tx, config: &Config, health: &Health) -> Result<Option<Time>> {
    let Some(recipient) = &config.notify.mail else { return Ok(None) };
    let overview = Overview::of(tx.pending_count()?, health, config);
    let digests = [tx.recent_notice(NoticeKind::Digest, 1)?, tx.recent_notice(NoticeKind::Strangers, 1)?];
    let last = digests.into_iter().flatten().max_by_key(|digest| digest.created_at);
    let is_known = |mark: String| last.as_ref().is_some_and(|last| last.version.lines().any(|line| line == mark));
    let has_new_condition = !overview.marks().all(is_known);
    if !has_new_condition && !tx.has_untold(Told::Mailed)? {
        return Ok(None);
    }
    let quiet_until =
        last.as_ref().map(|last| last.created_at + config.notify.every.0).filter(|&until| until > tx.now());
    if quiet_until.is_some() {
        return Ok(quiet_until);
    }

    let has_more_than_strangers =
        has_new_condition || !sort_out(tx, config, tx.unmailed_besides_strangers()?)?.is_empty();
    let kind = if has_more_than_strangers { NoticeKind::Digest } else { NoticeKind::Strangers };
    let cap_lifts_at =
        tx.recent_notice(NoticeKind::Strangers, STRANGER_DIGESTS_PER_DAY)?.map(|oldest| oldest.created_at + DAY);
    if kind == NoticeKind::Strangers && cap_lifts_at > Some(tx.now()) {
        return Ok(cap_lifts_at);
    }
    let news = sort_out(tx, config, tx.untold(Told::Mailed)?)?;
    if news.is_empty() && !has_new_condition {
        return Ok(None);
    }
    // Digests would pile up while the provider cannot be reached.
    if last.is_some() && tx.has_unsent_notice()? {
        return Ok(Some(tx.now() + config.notify.every.0.min(MINUTE)));
    }
    let Some(sender) = sender(tx, config, recipient)? else { return Ok(None) };
    let notice = Notice::new(kind, recipient.clone(), overview.marks().collect::<Vec<_>>().join("\n"), tx.now());
    let text = format!("{overview}{}", causes(&news));
    if sender.owner.as_ref() == Some(recipient) {
        post::notice(tx, sender.id, &notice, DIGEST_SUBJECT, &text)?;
    } else {
        // A digest for someone other than the owner has no code, so their reply is ordinary mail.
        post::plain(tx, sender.id, &notice, DIGEST_SUBJECT.into(), text)?;
    }
    news.iter().try_for_each(|item| tx.mark_told(item, Told::Mailed)).map(|()| None)
}

/// Returns the items that a digest should list. Items that a notice may have caused are marked as mailed and left out, since
/// mailing them could start a loop. Items that get their own notice are left out too.
fn sort_out(tx: &Tx, config: &Config, unmailed: Vec<PendingItem>) -> Result<Vec<PendingItem>> {
    let mut news = Vec::new();
    for waiting in unmailed {
        let may_be_an_echo = match &waiting {
            PendingItem::Send(send) => send.author == Author::Notice,
            PendingItem::Delivery(_, message) => unanswered::may_answer_a_notice(message),
            PendingItem::Thread(..) | PendingItem::Unfetchable(..) => false,
        };
        if may_be_an_echo {
            tx.mark_told(&waiting, Told::Mailed)?;
        } else if item::decider(tx, config, &waiting)?.is_none() {
            news.push(waiting);
        }
    }
    Ok(news)
}

/// The mailbox that sends digests: the first that is served.
fn sender(db: &Db, config: &Config, recipient: &Address) -> Result<Option<Mailbox>> {
    let mailboxes = db.mailboxes()?;
    if mailboxes.iter().any(|ours| ours.address == *recipient) {
        tracing::warn!("no digest was mailed: `[notify] mail` is one of the agent's mailboxes");
        return Ok(None);
    }
    Ok(mailboxes.into_iter().find(|mailbox| mailbox.account_in(config).is_some()))
}

/// A line for each cause among the new items, with how many it stops.
fn causes(news: &[PendingItem]) -> String {
    let mut counts = BTreeMap::<String, u32>::new();
    for waiting in news {
        let cause = match waiting {
            PendingItem::Send(send) => match &send.state {
                send::State::Review(_) => "a send waits for review".to_owned(),
                state => format!("a send did not go through: {}", state.code().unwrap_or_default()),
            },
            PendingItem::Delivery(delivery, _) => {
                let meaning = delivery.state.reason().map(|(reason, _)| reason.meaning());
                format!("mail is {}: {}", delivery.state.status(), meaning.unwrap_or_default())
            }
            PendingItem::Thread(_, hold) => format!("a thread is still held: {}", hold.meaning()),
            PendingItem::Unfetchable(..) => format!("mail is parked: {}", Undelivered::Unfetchable.meaning()),
        };
        *counts.entry(cause).or_default() += 1;
    }
    let lines: String = counts.iter().map(|(cause, count)| format!("- {cause} ({count})\n")).collect();
    if lines.is_empty() { lines } else { format!("\nNew:\n{lines}") }
}
