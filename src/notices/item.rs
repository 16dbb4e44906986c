//! Mails one draft, held send, hand-over or unanswered question to the owner, with all that they need to decide it.

use std::fmt::Write;

use anyhow::Result;

use super::{post, unanswered};
use crate::{
    config::Config,
    mail::{
        Address,
        plain::{one_line, printable, window},
        with_cut_marked,
    },
    provider::Capabilities,
    state::reasons::Hold,
    store::{Db, Delivery, Key, Message, Notice, NoticeKind, OutboxEntry, PendingItem, Told, Tx},
    time::{HOUR, Time},
    tools::owner::pending::{Item, Kind},
};

/// The most notices of single items in one hour. Further items wait.
const ITEMS_PER_HOUR: u32 = 100;
/// A notice shows a draft whole, so a longer one can be decided only on the machine.
const MAX_DRAFT_BYTES: usize = 100_000;
const QUESTION_CHARS: usize = 4000;

pub const HOW_TO_ANSWER: &str = "\
Reply, keep the subject, and write as your first line:
  send      to send the draft as it is
  reject    to drop it
  send:     to send your own text instead. Close your text with a line that says only end.
";

/// Who can decide this item by mail, if anyone can: the owner of its mailbox, if notices go to them.
pub fn decider<'a>(db: &Db, config: &'a Config, waiting: &PendingItem) -> Result<Option<&'a Address>> {
    let mailbox = match waiting {
        PendingItem::Send(send) if send.state.is_under_review() && size_of(send) <= MAX_DRAFT_BYTES => send.mailbox,
        PendingItem::Delivery(delivery, message) if delivery.state.is_held_for(Hold::HandedOver) => message.mailbox,
        PendingItem::Delivery(delivery, message) if unanswered::is_question(delivery, message) => message.mailbox,
        PendingItem::Thread(message, Hold::HandedOver) => message.mailbox,
        _ => return Ok(None),
    };
    let mailbox = db.mailbox(mailbox)?;
    let account = mailbox.account_in(config);
    let can_be_verified = account.is_some_and(|account| Capabilities::of(account.provider).verifies_senders);
    Ok(config
        .notify
        .mail
        .as_ref()
        .filter(|&to| can_be_verified && mailbox.owner.as_ref() == Some(to) && *to != mailbox.address))
}

fn size_of(send: &OutboxEntry) -> usize {
    send.mail.text.len() + send.mail.html.as_ref().map_or(0, String::len)
}

/// `None` while another item may be mailed.
pub fn limit_lifts_at(db: &Db) -> Result<Option<Time>> {
    let oldest = db.recent_notice(NoticeKind::Item, ITEMS_PER_HOUR)?;
    Ok(oldest.map(|oldest| oldest.created_at + HOUR).filter(|&lift| lift > db.now()))
}

pub fn mail(tx: &Tx, waiting: PendingItem, owner: &Address) -> Result<()> {
    tx.mark_told(&waiting, Told::Mailed)?;
    let (mailbox, send, questions) = match &waiting {
        PendingItem::Send(send) => (send.mailbox, Some(send.number), tx.answered_by(send)?),
        PendingItem::Delivery(delivery, message) => (message.mailbox, None, pending_in_turn(tx, delivery)?),
        PendingItem::Thread(message, _) | PendingItem::Unfetchable(message, _) => {
            (message.mailbox, None, vec![message.key])
        }
    };
    if is_covered_by_another(tx, &waiting, &questions)? {
        return Ok(());
    }
    let item = Item::of(tx, waiting)?;
    let message = questions.last().copied().filter(|_| send.is_none());
    let notice =
        Notice { send, message, ..Notice::new(NoticeKind::Item, owner.clone(), item.version.clone(), tx.now()) };
    let mut messages = questions.iter().map(|&key| tx.message(key)).collect::<Result<Vec<_>>>()?;
    let mut text: String = messages.iter().map(|message| question(tx, message)).collect::<Result<_>>()?;
    let parent = messages.pop();
    text += &if send.is_some() { about_a_send(&item)? } else { about_no_draft(&item, parent.as_ref()) };
    let mut subject =
        format!("{}: {}", if item.kind == Kind::Unanswered { "Unanswered" } else { "Review" }, item.subject);
    if let Some(parent) = parent
        && tx.thread_standing(parent.thread)?.hold == Some(Hold::HandedOver)
    {
        subject = format!("Handed over: {}", item.subject);
        let id = parent.summary.id;
        write!(
            text,
            "\nThe agent handed this thread to you. It answers no more of it until `restante resume --thread {id}`.\n"
        )?;
    }
    post::notice(tx, mailbox, &notice, &subject, &text)?;
    questions.into_iter().try_for_each(|key| tx.record(key, None, "a notice of it was queued for the owner"))
}

/// One notice covers a turn: that of its draft, or else that of the newest of its pending `questions`.
fn is_covered_by_another(db: &Db, waiting: &PendingItem, questions: &[Key]) -> Result<bool> {
    let has_draft = |key| db.replies(key).map(|replies| replies.iter().any(|reply| reply.state.is_under_review()));
    Ok(match waiting {
        PendingItem::Delivery(_, message) if questions.last() != Some(&message.key) => true,
        PendingItem::Delivery(delivery, message) if delivery.state.is_unanswered() => {
            db.is_answered(message.key)? || unanswered::has_other_notice(db, delivery, message)?
        }
        PendingItem::Delivery(_, message) | PendingItem::Thread(message, _) => has_draft(message.key)?,
        PendingItem::Send(_) | PendingItem::Unfetchable(..) => false,
    })
}

/// The messages of this delivery's turn that are in the same state as its own. Oldest first.
pub fn pending_in_turn(db: &Db, delivery: &Delivery) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for key in db.turn_of(delivery)? {
        keys.extend(db.delivery(key, &delivery.route)?.filter(|other| other.state == delivery.state).map(|_| key));
    }
    Ok(keys)
}

fn about_a_send(item: &Item) -> Result<String> {
    let mut text = "THE DRAFT\n".to_owned();
    let extras = &item.extras;
    let copied: Vec<_> = extras.cc.iter().chain(&extras.bcc).flatten().collect();
    let template = extras.template.as_ref().map(serde_json::to_string).transpose()?;
    let fields = [
        ("To", Some(item.to[..item.to.len() - copied.len()].join(", "))),
        ("Cc", list(&extras.cc)),
        ("Bcc, hidden from the others", list(&extras.bcc)),
        (
            "Note",
            list(&item.answer_goes_to)
                .map(|others| format!("{others} did not write the mail, but is named in its Reply-To")),
        ),
        ("Reply-To", list(&extras.reply_to)),
        ("Subject", Some(item.subject.clone())),
        ("Files", list(&item.attachments)),
        ("Forwards, with its files", extras.encloses.as_ref().map(ToString::to_string)),
        ("Template", template),
        ("Not before", extras.send_at.map(|at| at.to_string())),
    ];
    for (name, value) in fields {
        text.extend(value.map(|value| format!("{name}: {}\n", one_line(&value))));
    }
    write!(text, "\n{}", quoted(item.text.as_deref().unwrap_or_default()))?;
    if let Some(html) = &item.html {
        write!(text, "\nITS HTML PART, which most people see instead\n{}", quoted(html))?;
    }
    Ok(format!("{text}\nIt waits for you, since {}.\n\n{HOW_TO_ANSWER}", one_line(&item.detail)))
}

fn about_no_draft(item: &Item, parent: Option<&Message>) -> String {
    let recipients = parent.map(|parent| parent.summary.reply_recipients().join(", ")).unwrap_or_default();
    let (cause, thread) = match item.kind {
        Kind::Unanswered => (format!("This mail has no answer: {}.\n\n", one_line(&item.detail)), ""),
        _ => (String::new(), "; the thread stays with you"),
    };
    format!(
        "{cause}There is no draft. Reply, keep the subject, and write as your first line:\n  \
         send:     to send your own text to {}. Close your text with a line that says only end.\n  \
         reject    to dismiss this{thread}\n",
        one_line(&recipients),
    )
}

fn question(db: &Db, message: &Message) -> Result<String> {
    let text = match db.body(message.key)? {
        Some(body) => with_cut_marked(&window(&db.text_for_reader(message, body.parsed(), true)?, 0, QUESTION_CHARS)),
        None => message.preview.clone(),
    };
    let sender = one_line(message.summary.header_from.as_deref().unwrap_or("nobody"));
    let files = if message.attachments > 0 {
        format!("Files: {}, not shown here\n", message.attachments)
    } else {
        String::new()
    };
    Ok(format!("THE QUESTION\nFrom: {sender} ({})\n{files}\n{}\n", <&str>::from(message.trust), quoted(&text)))
}

fn list(items: &Option<Vec<String>>) -> Option<String> {
    items.as_ref().map(|items| items.join(", "))
}

/// Marks every line, so that text from mail cannot pass for a part of the notice.
fn quoted(text: &str) -> String {
    printable(text).split(['\n', '\u{2028}', '\u{2029}']).flat_map(|line| ["| ", line, "\n"]).collect()
}
