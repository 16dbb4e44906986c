//! What went wrong in a turn that still gave an answer. `restante why` shows all of it.
//!
//! A reply that goes to the owner alone also names denied permissions and files that were not attached.

use anyhow::Result;

use super::{asking::Answered, turn::Turn};
use crate::{
    mail::{Address, answer::Answer, trust::Trust},
    store::{Message, NewSend, Tx},
};

pub struct Mishaps {
    denied: Option<String>,
    dropped: Option<String>,
    /// What the agent did not get of the mail's attachments.
    unseen: Vec<String>,
    route: String,
    goes_to_owner_alone: bool,
}

impl Mishaps {
    pub fn of(Answered { output, unseen, lacked_files, .. }: &Answered, parent: &Message, turn: &Turn) -> Mishaps {
        let listed =
            |lead: &str, items: &[String]| (!items.is_empty()).then(|| format!("{lead}: {}", items.join("; ")));
        let is_sender = |recipient: &String| Address::of(recipient).ok() == parent.summary.sender();
        let cut = (unseen.of_files > 0)
            .then(|| format!("{} characters of its attachments did not fit the agent's context", unseen.of_files));
        let refused =
            lacked_files.then(|| "the endpoint refused its images or PDFs, so the agent did not see them".to_owned());
        Mishaps {
            unseen: cut.into_iter().chain(refused).collect(),
            denied: listed("the agent was denied a permission, so its work may be incomplete", &output.denials),
            dropped: listed("these files could not be attached", &output.dropped_files),
            route: turn.route.name.to_string(),
            goes_to_owner_alone: parent.trust == Trust::Owner
                && turn.copies.is_empty()
                && parent.summary.reply_to.iter().all(is_sender),
        }
    }

    /// Records the problems for `restante why`. Mails the owner about a denied permission, unless the reply tells them.
    pub fn tell_owner(&self, tx: &Tx, parent: &Message, answer: &Answer) -> Result<()> {
        self.denied
            .iter()
            .chain(&self.dropped)
            .chain(&self.unseen)
            .try_for_each(|mishap| tx.record(parent.key, Some(&self.route), mishap))?;
        let reply_tells = self.goes_to_owner_alone
            && matches!(answer, Answer::Finished(_) | Answer::Doubtful { .. })
            && !tx.is_answered(parent.key)?;
        let Some((denied, owner)) =
            self.denied.as_ref().filter(|_| !reply_tells).zip(tx.mailbox(parent.mailbox)?.owner)
        else {
            return Ok(());
        };
        let sender = parent.summary.header_from.as_deref().unwrap_or("someone");
        let text = format!(
            "This is restante, not your agent. In the turn for mail from {sender}, {denied}\n\nSee `restante why {}`.\n",
            parent.summary.id
        );
        tx.queue_send(NewSend::to_owner(parent, &owner, text)?).map(drop)
    }

    pub fn added_to(&self, text: &str) -> String {
        let told = self.denied.iter().chain(&self.dropped).filter(|_| self.goes_to_owner_alone);
        told.fold(text.to_owned(), |text, mishap| format!("{text}\n\nNote from restante: {mishap}"))
    }

    /// A reason to review the answer: it may mention files that could not be attached.
    pub fn doubt(&self) -> Option<String> {
        self.dropped.clone().filter(|_| !self.goes_to_owner_alone)
    }
}
