//! Withdraws a draft under review when its recipient writes again, since it may answer what is no longer asked.

use anyhow::Result;

use super::{admit, turn::can_share_a_reply};
use crate::{config::Config, store::Tx};

/// This does not wait for the newer mail's turn, so that it also works while a route is paused or down.
pub fn withdraw_stale_drafts(tx: &Tx, config: &Config) -> Result<()> {
    if !config.routes.iter().any(|route| route.replies()) {
        return Ok(());
    }
    for (number, waiting) in tx.drafts_before_waiting_mail()? {
        let (mut draft, newer) = (tx.send(number)?, tx.message(waiting.message)?);
        let (Some(answered), Some(route)) = (draft.parent, config.route(&waiting.route)) else { continue };
        let answered = tx.message(answered)?;
        // A contact form sends everyone's mail, so its Reply-To must match too.
        let is_same_writer =
            newer.summary.sender() == answered.summary.sender() && newer.reply_goes_to_any(draft.mail.recipients());
        if !draft.state.is_under_review()
            || !is_same_writer
            || !newer.is_answerable_by(route)
            || !admit::is_welcome(tx, route, &waiting, &newer)?
        {
            continue;
        }
        // A draft written after the newer mail arrived shows that the two messages failed to share a turn. They would
        // only fail again.
        let has_failed_to_share =
            tx.superseded_drafts(answered.key)?.iter().any(|it| Some(it.created_at) > newer.arrival);
        let will_share_a_turn = can_share_a_reply(&answered, &newer)
            && waiting.turn.is_none()
            && tx.delivery(answered.key, &waiting.route)?.is_some();
        tx.supersede_draft(&mut draft, will_share_a_turn && !has_failed_to_share)?;
    }
    Ok(())
}
