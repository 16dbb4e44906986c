//! Decides what becomes of an agent's answer, and queues the reply.

use anyhow::Result;

use super::{asking::Answered, mishaps::Mishaps, turn::Turn};
use crate::{
    config::Caps,
    mail::{
        Address, Outgoing,
        answer::{Answer, Missing},
        plain::head,
    },
    state::{
        delivery::Outcome,
        reasons::{Ending, FailureReason, NoAnswer},
        send::{self, Review},
    },
    store::{Author, Delivery, Message, NewSend, Tx},
};

/// How much of the agent's final text is kept for the owner when it is not mailed.
const REMARK_CHARS: usize = 2000;

pub struct Answering<'a> {
    pub tx: &'a Tx,
    pub caps: Caps,
    pub turn: &'a Turn,
    pub answered: &'a Answered,
    /// The messages of the turn that still wait for its result, oldest first. There is at least one.
    pub open: &'a [(Delivery, Message)],
}

impl<'a> Answering<'a> {
    /// The inner error means that the agent gave no answer, so the attempt has failed.
    pub fn settle(&self) -> Result<Result<Outcome, &'a Missing>> {
        let (route, parent) = (&self.turn.route, self.parent());
        let mishaps = Mishaps::of(self.answered, parent, self.turn);
        mishaps.tell_owner(self.tx, parent, &self.answered.answer)?;
        Ok(Ok(match &self.answered.answer {
            // A program that only observes has done its work when it exits with 0.
            Answer::Missing(cause) if route.replies() || !route.runs_a_command() => return Ok(Err(cause)),
            Answer::Missing(_) => Outcome::ended(Ending::Observed),
            _ if !route.replies() => Outcome::ended(Ending::Observed),
            Answer::HandOver { draft } => self.hand_over(draft.as_deref().map(|text| mishaps.added_to(text)))?,
            _ if !parent.is_answerable_by(route) => self.after_automated_mail(),
            Answer::Silence => self.after_silence()?,
            Answer::Finished(text) => self.reply(text, None, &mishaps)?,
            Answer::Doubtful { text, doubt } => self.reply(text, Some(doubt.to_string()), &mishaps)?,
        }))
    }

    fn newest(&self) -> &'a (Delivery, Message) {
        &self.open[self.open.len() - 1]
    }

    /// The message that the reply answers.
    fn parent(&self) -> &'a Message {
        &self.newest().1
    }

    fn reply(&self, text: &str, doubt: Option<String>, mishaps: &Mishaps) -> Result<Outcome> {
        if self.newest().0.state.has_tool_reply() {
            return Ok(Outcome::Ended { ending: Ending::AnsweredByTool, unsent: Some(remark(text)) });
        }
        let outdated = (self.open.len() < self.turn.messages.len())
            .then(|| "the answer covers mail that was closed while the agent wrote it".to_owned());
        let doubts: Vec<_> =
            [doubt, self.answered.unseen.doubt(), outdated, mishaps.doubt()].into_iter().flatten().collect();
        let doubtful = (!doubts.is_empty()).then(|| Review::doubtful(doubts.join("; ")));
        self.queue(mishaps.added_to(text), doubtful.or(self.answered.review.map(Review::routine)))
    }

    /// Whatever the agent wrote in this turn, by a tool or as text, goes out only if the owner names it.
    fn hand_over(&self, draft: Option<String>) -> Result<Outcome> {
        let review = || Review::handed_over("the agent wrote this before it handed the thread over");
        for mut reply in self.tx.replies(self.parent().key)? {
            if let send::State::Review(earlier) = reply.state.clone() {
                self.tx.advance_send(&mut reply, send::Event::ReviewChanged(earlier.and(review())))?;
            }
        }
        if let Some(text) = draft.filter(|_| self.parent().is_answerable_by(&self.turn.route)) {
            self.queue(text, Some(review()))?;
        }
        Ok(Outcome::HandedOver)
    }

    /// Newsletters and out-of-office notes end quietly. Mail that a person may have written is shown to the owner.
    fn after_automated_mail(&self) -> Outcome {
        let Message { summary, address, form_or_group, .. } = self.parent();
        let needs_no_answer = matches!(self.answered.answer, Answer::Silence) && self.answered.review.is_none();
        let Some(sign) = form_or_group.as_ref().filter(|_| !needs_no_answer) else {
            return Outcome::ended(Ending::Automated);
        };
        let group = summary.to.first().filter(|_| !address.is_among(summary.recipients()));
        let named = group.or(summary.header_from.as_ref()).map_or("its sender", String::as_str);
        let mut detail = format!("{sign}; to have such mail answered, add {named} to the route's `answer_automated`");
        let mut visitors = summary.reply_to.iter().filter_map(|visitor| Address::of(visitor).ok());
        if group.is_none() && visitors.any(|visitor| !self.turn.route.allows_proven(&visitor)) {
            detail += ", and \"verified\" to its `allow`, so that replies may go to the people who fill in the form";
        }
        Outcome::Unanswered { why: NoAnswer::Automated, detail: Some(detail) }
    }

    /// The owner is shown the agent's silence if it saw only part of the mail, if the route's answers are reviewed,
    /// or if an earlier draft for the mail was superseded.
    fn after_silence(&self) -> Result<Outcome> {
        if let Some(cut) = self.answered.unseen.doubt() {
            return Ok(Outcome::GaveUp { failure: FailureReason::TooLong, detail: Some(cut) });
        }
        let mut is_shown = self.answered.review.is_some();
        for (_, message) in self.open {
            is_shown |= !self.tx.superseded_drafts(message.key)?.is_empty();
        }
        Ok(if is_shown {
            Outcome::Unanswered { why: NoAnswer::Silent, detail: None }
        } else {
            Outcome::ended(Ending::Silent)
        })
    }

    /// Queues `text` as the one reply to all of `open`.
    fn queue(&self, text: String, review: Option<Review>) -> Result<Outcome> {
        let (parent, unsent) = (self.parent(), Some(remark(&text)));
        let mut mail =
            Outgoing { files: self.answered.output.files.clone(), ..Outgoing::reply(&parent.summary, String::new()) };
        mail.set_markdown(text);
        mail.copy_to(self.turn.copies.iter().cloned());
        if let Err(flaw) = mail.check() {
            let detail = Some(format!("the answer cannot be mailed: {flaw}"));
            return Ok(Outcome::GaveUp { failure: FailureReason::AttemptFailed, detail });
        }
        let also_answers = self.open.iter().map(|(_, message)| message.key).filter(|&key| key != parent.key).collect();
        let reply = NewSend { review, also_answers, ..NewSend::new(parent.mailbox, Author::Route, mail)? };
        Ok(match self.tx.queue_automatic_reply(reply, parent, Some(&self.turn.route), self.caps)? {
            Some(_) => Outcome::ended(Ending::Answered),
            None => Outcome::Ended { ending: Ending::AlreadyAnswered, unsent },
        })
    }
}

fn remark(text: &str) -> String {
    format!("the agent's final text was not mailed: {}", head(text, REMARK_CHARS))
}
