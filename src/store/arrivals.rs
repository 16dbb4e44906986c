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
                self.obey_stops_in(message.thread)?;
                self.note_if_from_owner(message)
            }
            // The owner may have forwarded a notice to this sender, who now expects an answer. Show the mail as
            // unanswered.
            (Origin::New, true) if message.trust == Trust::Verified && !message.automated => {
                self.withhold(message, routes)?;
                self.queue_notice_answer(message.key)
            }
            (Origin::New, true) => self.queue_notice_answer(message.key),
            (_, false) => self.note_if_from_owner(message),
            (_, true) => Ok(()),
        }
    }
}
