//! Decides which unanswered mail gets a notice of its own, and when the owner can no longer answer by that notice.

use anyhow::Result;

use super::post::DIGEST_SUBJECT;
use crate::{
    mail::trust::Trust,
    state::{delivery::State, reasons::NoAnswer},
    store::{Db, Delivery, Message, OutboxEntry, Tx},
};

/// Whether this is unanswered mail from a correspondent whom the route admitted. Other unanswered mail is left to the
/// digest.
pub fn is_question(delivery: &Delivery, message: &Message) -> bool {
    // A reply to mail that counts as automated would go to a Reply-To address that no route has checked.
    let was_admitted = matches!(
        delivery.state,
        State::Unanswered { why: NoAnswer::Silent | NoAnswer::DraftExpired | NoAnswer::Superseded, .. }
    );
    let is_from_correspondent = match message.trust {
        Trust::Verified => true,
        // `allow = ["*"]` admits forged mail too.
        Trust::Unverified => delivery.counters.is_approved,
        Trust::Owner | Trust::Own => false,
    };
    was_admitted && is_from_correspondent && !may_answer_a_notice(message)
}

/// Whether one of our notices may have caused this mail. Telling the owner of it by mail could start a loop.
pub fn may_answer_a_notice(message: &Message) -> bool {
    message.is_private
        || (message.automated && message.form_or_group.is_none())
        || message.summary.subject.contains(DIGEST_SUBJECT)
}

/// Whether a notice of this question would repeat another: that of its dropped draft, or that from an earlier route.
pub fn has_other_notice(db: &Db, delivery: &Delivery, message: &Message) -> Result<bool> {
    let is_earlier = |other: &Delivery| other.rank < delivery.rank && is_question(other, message);
    if db.deliveries(message.key)?.iter().any(is_earlier) {
        return Ok(true);
    }
    let Some(draft) = dropped_draft(db, delivery)? else { return Ok(false) };
    let notices = db.notices_of_send(draft.number)?;
    // An owner who has tried to decide the draft too late wants the question again.
    Ok(!notices.is_empty() && notices.iter().all(|notice| notice.responses == 0))
}

/// Makes a notice due for the questions that lost this draft and are still unanswered. Returns whether there are any.
pub fn renew_notice(tx: &Tx, draft: &OutboxEntry) -> Result<bool> {
    let mut is_renewed = false;
    for key in tx.answered_by(draft)? {
        let message = tx.message(key)?;
        for delivery in tx.deliveries(key)? {
            let has_lost_it = dropped_draft(tx, &delivery)?.is_some_and(|dropped| dropped.number == draft.number);
            if has_lost_it && is_question(&delivery, &message) {
                tx.mark_unmailed(&delivery)?;
                is_renewed = true;
            }
        }
    }
    Ok(is_renewed)
}

/// The draft that expired or was superseded, if that is why the mail is unanswered.
fn dropped_draft(db: &Db, delivery: &Delivery) -> Result<Option<OutboxEntry>> {
    Ok(match delivery.state {
        State::Unanswered { why: NoAnswer::DraftExpired | NoAnswer::Superseded, .. } => {
            db.replies(delivery.message)?.pop()
        }
        _ => None,
    })
}

/// Whether a draft to the same person waits for later mail of the thread. An answer to `message` would withdraw that
/// draft, and count as the answer to mail that its notice did not show.
pub fn has_later_draft(db: &Db, message: &Message) -> Result<bool> {
    let is_later =
        |draft: &OutboxEntry| draft.parent > Some(message.key) && message.reply_goes_to_any(draft.mail.recipients());
    Ok(db.drafts_in(message.thread)?.iter().any(is_later))
}
