//! Cancels the agents' work in a thread. The forwarder then ends the turns whose deliveries are cancelled.

use anyhow::Result;

use super::{Delivery, Key, Message, NewSend, Tx};
use crate::{
    mail::{stop::Stop, trust::Trust},
    state::{
        delivery::{Event, State},
        reasons::Ending,
    },
};

const STOPPED: &str = "This is restante, not your agent. The work in this thread is stopped. What the agent had done by \
                       then is not undone. The agent did not get the mail with which you stopped it.\n";

impl Tx {
    /// Cancels the running and waiting deliveries of a thread that `is_meant` picks. Returns whether there were any.
    pub fn cancel_in(&self, thread: Key, is_meant: impl Fn(&Delivery) -> bool) -> Result<bool> {
        let mut deliveries = self.open_deliveries_in(thread)?;
        deliveries.retain(|it| matches!(it.state, State::Running { .. } | State::Waiting(_)) && is_meant(it));
        let found = !deliveries.is_empty();
        self.advance_where_possible(deliveries, Event::Cancelled).map(|()| found)
    }

    /// Acts on `arrived` if it is the owner's `stop`, and on each such mail that waits in its thread: a `stop` may be
    /// fetched before the mail that it cancels.
    pub(super) fn obey_stops_around(&self, arrived: &Message) -> Result<()> {
        let sql = "SELECT key FROM message INDEXED BY message_thread
                   WHERE thread = ?1 AND key >= ?2 AND trust = ?3 AND NOT automated
                     AND (key = ?2
                          OR EXISTS (SELECT 1 FROM delivery WHERE message = key AND state = 'waiting' AND round = 0))";
        let stops = self.messages(self.values(sql, (arrived.thread, arrived.key, Trust::Owner))?)?;
        stops.iter().filter(|message| Stop::may_be_in(&message.preview)).try_for_each(|message| self.obey_stop(message))
    }

    fn obey_stop(&self, message: &Message) -> Result<()> {
        let stop = self.body(message.key)?.and_then(|body| Stop::asked_in(body.parsed().text.whole()));
        let Some((stop, owner)) = stop.zip(message.summary.sender()) else { return Ok(()) };
        let is_earlier_task = |it: &Delivery| {
            let is_owners = || it.may_answer() && self.message(it.message).is_ok_and(|task| task.trust == Trust::Owner);
            it.mail_at < message.summary.created_at && (it.state.is_running() || is_owners())
        };
        if self.is_second_copy(message)? || !self.cancel_in(message.thread, is_earlier_task)? || stop == Stop::AndMore {
            return Ok(());
        }
        self.advance_where_possible(
            self.deliveries(message.key)?.into_iter().filter(Delivery::may_answer),
            Event::Skip(Ending::Stop),
        )?;
        self.queue_send(NewSend::to_owner(message, &owner, STOPPED.into())?).map(drop)
    }
}
