//! Acts on the owner's answer to a notice.
//!
//! A decision needs the verified owner and the notice's code in the subject, and applies only to the version that the
//! notice showed. Anyone else gets no response, so that nobody can learn whether a code is good.

use anyhow::{Result, bail};

use super::{
    item::{HOW_TO_ANSWER, pending_in_turn},
    unanswered,
};
use crate::{
    mail::{Outgoing, notice::Request, trust::Trust},
    state::send::{Rejection, Review, State},
    store::{Author, Db, Key, Message, NewSend, Notice, NoticeKind, PendingItem, Tx},
    tools::{
        ToolError,
        owner::{
            decision::{self, Decision, Target},
            pending::Item,
        },
    },
};

/// How often the owner is told that an answer to one notice changed nothing. Without a limit, an auto-responder at the
/// owner's address would cause a loop.
const MAX_RESPONSES: u32 = 5;
const UNCONFIRMED: &str =
    "your text was not between \"send:\" and \"end\", so check that it is all and only what you mean";

pub fn act_on(tx: &Tx, answer: &Message) -> Result<()> {
    let note = |what: &str| tx.record(answer.key, None, what);
    let Ok([mut notice]) = <[_; 1]>::try_from(tx.notices_named_in(&answer.summary.subject)?) else {
        return note("it decides nothing, since its subject does not have the code of one notice");
    };
    let is_from_recipient = answer.trust == Trust::Owner && answer.summary.sender().as_ref() == Some(&notice.recipient);
    let Some(body) = tx.body(answer.key)?.filter(|_| is_from_recipient && !answer.automated) else {
        return note("it decides nothing, since it is automated or not from the verified owner");
    };
    if tx.is_second_copy(answer)? || answer.summary.deleted_at.is_some() {
        return note("it decides nothing, since it is a second copy or in the trash");
    }
    let response = match respond(tx, &notice, Request::of(&body.parsed().text, &notice.code))? {
        Response::Decided => {
            notice.is_spent = true;
            note("its decision was applied")?;
            None
        }
        Response::Help(help) => {
            note("it decides nothing, since its notice does not accept that decision")?;
            (!std::mem::replace(&mut notice.has_helped, true)).then_some(help)
        }
        Response::Refusal(why) => {
            note(&format!("it decides nothing: {why}"))?;
            notice.responses += 1;
            (notice.responses <= MAX_RESPONSES).then_some(why)
        }
    };
    if let Some(text) = response {
        let text = format!("Notice {}\n\nYour reply changed nothing. {text}\n", notice.code);
        tx.queue_send(NewSend::to_owner(answer, &notice.recipient, text)?)?;
    }
    tx.store_notice(&notice)
}

enum Response {
    Decided,
    Help(String),
    Refusal(String),
}

fn respond(tx: &Tx, notice: &Notice, request: Request) -> Result<Response> {
    if notice.kind != NoticeKind::Item {
        return Ok(Response::Help(
            "You cannot decide by replying to a digest. Use `restante pending` or the console.".into(),
        ));
    }
    let shown = if notice.is_spent { None } else { item_as_shown(tx, notice)? };
    let waiting = match (shown, &request) {
        (None, Request::NotUnderstood) => return Ok(Response::Help(what_happened_since(tx, notice)?)),
        (None, _) => return refuse_stale(tx, notice).map(Response::Refusal),
        (Some(PendingItem::Delivery(delivery, message)), Request::SendText(_) | Request::Rewrite(_))
            if delivery.state.is_unanswered() && unanswered::has_later_draft(tx, &message)? =>
        {
            let why = "Its sender has written again, and the draft for that mail has its own notice. Answer that one.";
            return Ok(Response::Refusal(why.into()));
        }
        (Some(PendingItem::Send(_)), Request::NotUnderstood) => {
            return Ok(Response::Help(format!(
                "Its first line is not a decision. This help comes only once.\n\n{HOW_TO_ANSWER}"
            )));
        }
        (Some(PendingItem::Delivery(..) | PendingItem::Thread(..)), Request::NotUnderstood | Request::Send) => {
            let help = "There is no draft. To answer, begin your reply with \"send:\", and close your text with a line \
                        that says only \"end\". To dismiss it, reply \"reject\".";
            return Ok(Response::Help(help.into()));
        }
        (Some(waiting), _) => waiting,
    };
    Ok(match tx.isolated(|| apply(tx, waiting, &notice.version, request))? {
        Ok(()) => Response::Decided,
        Err(error) => Response::Refusal(format!("It could not be done: {}.", ToolError::from(error).message)),
    })
}

/// Says why the notice is stale. If it showed a draft whose mail is now unanswered, that mail gets a new notice.
fn refuse_stale(tx: &Tx, notice: &Notice) -> Result<String> {
    let mut why = what_happened_since(tx, notice)?;
    if let Some(number) = notice.send.filter(|_| notice.responses == 0)
        && unanswered::renew_notice(tx, &tx.send(number)?)?
    {
        why += " The question is still unanswered, and comes to you in a new notice. Answer that one.";
    }
    Ok(why)
}

/// The item that the notice showed, if it still waits and has not changed.
fn item_as_shown(db: &Db, notice: &Notice) -> Result<Option<PendingItem>> {
    let candidates = match (notice.send, notice.message) {
        (Some(number), _) => vec![PendingItem::Send(db.send(number)?.into())],
        (None, Some(key)) => db.pending_about(&db.message(key)?)?,
        (None, None) => Vec::new(),
    };
    for waiting in candidates {
        // Another route may have answered the mail that this one left unanswered.
        if let PendingItem::Delivery(delivery, message) = &waiting
            && delivery.state.is_unanswered()
            && db.is_answered(message.key)?
        {
            continue;
        }
        if Item::of(db, waiting.clone())?.version == notice.version {
            return Ok(Some(waiting));
        }
    }
    Ok(None)
}

fn apply(tx: &Tx, waiting: PendingItem, version: &str, request: Request) -> Result<()> {
    let decide = |target, decision| decision::apply(tx, &target, &decision, Some(version)).map(drop);
    let approval = |text| Decision::Approve { text, always: false };
    match (waiting, request) {
        (PendingItem::Send(send), Request::Send) => decide(Target::Send(send.number), approval(None)),
        (PendingItem::Send(send), Request::SendText(text)) => decide(Target::Send(send.number), approval(Some(text))),
        (PendingItem::Send(send), Request::Reject) => decide(Target::Send(send.number), Decision::Reject),
        (PendingItem::Send(mut send), Request::Rewrite(text)) => {
            let mail = with_text(send.mail.clone(), text)?;
            tx.rewrite_send(&mut send, mail, Review::doubtful(UNCONFIRMED))
        }
        (PendingItem::Delivery(delivery, _), Request::Reject) => {
            pending_in_turn(tx, &delivery)?.into_iter().try_for_each(|key| dismiss(tx, key))
        }
        (PendingItem::Thread(message, _), Request::Reject) => decide(Target::Thread(message.key), Decision::Reject),
        (PendingItem::Delivery(_, message) | PendingItem::Thread(message, _), Request::SendText(text)) => {
            answer_as_owner(tx, &message, text, None)
        }
        (PendingItem::Delivery(delivery, message), Request::Rewrite(text)) if delivery.state.is_unanswered() => {
            answer_as_owner(tx, &message, text, Some(Review::doubtful(UNCONFIRMED)))
        }
        // A hand-over stays open until its draft is approved.
        (PendingItem::Delivery(_, message) | PendingItem::Thread(message, _), Request::Rewrite(text)) => tx
            .queue_send(NewSend { review: Some(Review::doubtful(UNCONFIRMED)), ..owners_reply(&message, text)? })
            .map(drop),
        _ => bail!(ToolError::invalid("this notice takes no such decision")),
    }
}

/// Queues the owner's reply, and closes the pending mail that it answers.
fn answer_as_owner(tx: &Tx, parent: &Message, text: String, review: Option<Review>) -> Result<()> {
    let reply = owners_reply(parent, text)?;
    let also_answers = tx.give_way_to_owner(parent, &Vec::from_iter(reply.mail.recipients()))?;
    tx.queue_send(NewSend { also_answers, review, ..reply }).map(drop)
}

fn dismiss(tx: &Tx, key: Key) -> Result<()> {
    if tx.pending_about(&tx.message(key)?)?.is_empty() {
        return Ok(());
    }
    decision::apply(tx, &Target::Mail { key, route: None }, &Decision::Reject, None).map(drop)
}

fn with_text(mut mail: Outgoing, text: String) -> Result<Outgoing> {
    mail.set_markdown(text);
    mail.check().map_err(ToolError::invalid)?;
    Ok(mail)
}

fn owners_reply(parent: &Message, text: String) -> Result<NewSend> {
    let mail = with_text(Outgoing::reply(&parent.summary, String::new()), text)?;
    Ok(NewSend { parent: Some(parent.key), ..NewSend::new(parent.mailbox, Author::Owner, mail)? })
}

fn what_happened_since(db: &Db, notice: &Notice) -> Result<String> {
    Ok(match (notice.send, notice.message) {
        (Some(number), _) => what_became_of(&db.send(number)?.state),
        (None, Some(key)) => match db.replies(key)?.into_iter().rfind(|reply| reply.created_at >= notice.created_at) {
            Some(reply) => what_became_of(&reply.state),
            None => format!(
                "Something has happened to that mail since this notice: {}.",
                db.events(key)?.pop().map(|it| it.what).unwrap_or_default()
            ),
        },
        (None, None) => "What this notice was about is no longer kept.".to_owned(),
    })
}

fn what_became_of(send: &State) -> String {
    let detail = send.detail().unwrap_or_default();
    match send {
        State::Review(_) => {
            "There is a newer version of this mail, with a notice of its own. Answer that one.".to_owned()
        }
        State::Queued(_) => "The mail was approved before, and is on its way out.".to_owned(),
        State::Sent(_) => "The mail has already been sent.".to_owned(),
        State::Parked(_) | State::Failed { .. } => {
            format!(
                "The mail was approved before, but has not reached its recipient: {detail}. See `restante pending`."
            )
        }
        State::Unknown => format!("The mail was approved before, and {detail}. See `restante pending`."),
        // After a restore, that other answer may be this very draft.
        State::Rejected(Rejection::OwnerReplied | Rejection::AnsweredElsewhere) => {
            "Its recipient has an answer already, from you or from this mailbox, so nothing more was sent.".to_owned()
        }
        State::Rejected(Rejection::Superseded) => {
            format!("The draft was not sent: {detail}. Any newer draft has a notice of its own.")
        }
        State::Rejected(Rejection::Expired) => format!("The draft was not sent: {detail}."),
        State::Rejected(_) => format!("The draft was not sent: {detail}. To answer now, use `restante reply`."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::send::{Problem, Tries};

    #[test]
    fn blocked_mail_is_not_said_to_be_on_its_way() {
        let last_problem = Some(Problem { code: "quota".into(), message: "the quota is used up".into() });
        let text = what_became_of(&State::Parked(Tries { last_problem, ..Tries::default() }));
        assert!(text.contains("has not reached its recipient: the quota is used up"), "{text}");
    }
}
