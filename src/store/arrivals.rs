//! Handles a message that was just fetched: queues its deliveries, and acts on a `stop`, an owner's reply or an answer
//! to a notice.

use std::sync::Arc;

use anyhow::Result;

use super::{Message, Origin, Tx};
use crate::{config::Route, mail::trust::Trust};

impl Tx {
    pub fn take_in(&self, message: &Message, routes: &[Arc<Route>]) -> Result<()> {
        match (message.origin, message.is_private) {
            (Origin::New, false) => {
                self.route_message(message, routes)?;
                self.obey_stops_around(message)?;
                self.doubt_drafts_before(message)?;
                self.note_if_from_owner(message)
            }
            (Origin::New, true) => {
                // Mail that merely quotes a notice may well expect an answer, so it shows as unanswered.
                let is_a_decision =
                    message.trust == Trust::Owner && !self.notices_named_in(&message.summary.subject)?.is_empty();
                if !is_a_decision && message.trust != Trust::Unverified && !message.automated {
                    self.withhold(message, routes)?;
                }
                self.queue_notice_answer(message.key)
            }
            (_, false) => self.note_if_from_owner(message),
            (_, true) => Ok(()),
        }
    }
}
