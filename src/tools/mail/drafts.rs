//! The `drafts` toolset.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    compose::{self, Attach},
    filing::Deleted,
    sending::Sent,
    submit::Repeats,
};
use crate::{
    mail::{Address, Outgoing, Purpose, with_cut_marked},
    secrets::random_hex,
    store::{Db, Draft},
    time::Time,
    tools::{
        Call, Effect, Tool, ToolError, Toolset,
        scope::Scope,
        view::{self, Excerpt},
    },
};

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::new("create_draft", Effect::Change, create, "Save a draft on this machine. It may be incomplete.")
            .returning::<Shown>(),
        Tool::new(
            "update_draft",
            Effect::Change,
            update,
            "Replace the parts of a draft that are given. A new `text` drops the old `html`.",
        )
        .returning::<Shown>()
        .idempotent(),
        Tool::new("list_drafts", Effect::Read, list, "List drafts, last changed first.").returning::<Drafts>(),
        Tool::new("get_draft", Effect::Read, get, "Read a draft.").returning::<Shown>(),
        Tool::new("delete_draft", Effect::Change, delete, "Discard a draft.").returning::<Deleted>().destructive(),
        Tool::new(
            "send_draft",
            Effect::Send,
            send,
            "Send a draft and remove it. Repeating the call sends nothing twice.",
        )
        .returning::<Sent>()
        .idempotent(),
    ];
    tools.map(|tool| tool.in_set(Toolset::Drafts)).into()
}

#[derive(Deserialize, JsonSchema)]
struct Parts {
    to: Option<Vec<String>>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    subject: Option<String>,
    text: Option<String>,
    html: Option<String>,
    attachments: Option<Vec<Attach>>,
}

impl Parts {
    async fn save(self, call: &Call, mut draft: Draft) -> Result<Shown> {
        let mail = &mut draft.mail;
        if matches!(mail.purpose, Purpose::Reply(_)) && (self.to.is_some() || self.subject.is_some()) {
            bail!(ToolError::invalid("a reply takes its `to` and `subject` from the message that it answers"));
        }
        // Mail programs show the HTML, so old HTML would hide a new text.
        if self.text.as_ref().is_some_and(|text| *text != mail.text) {
            mail.html = None;
        }
        replace_if_given(&mut mail.to, self.to);
        replace_if_given(&mut mail.cc, self.cc);
        replace_if_given(&mut mail.bcc, self.bcc);
        replace_if_given(&mut mail.subject, self.subject);
        replace_if_given(&mut mail.text, self.text);
        mail.html = self.html.or(mail.html.take()).filter(|html| !html.is_empty());
        if let Some(attachments) = self.attachments {
            mail.files = compose::files(call, attachments).await?;
        }
        mail.check_parts().map_err(ToolError::invalid)?;
        draft.updated_at = Time::now();
        let excerpt = call.excerpt();
        call.store.write(move |tx| tx.save_draft(&draft).and_then(|()| Shown::of(tx, draft, excerpt))).await
    }
}

fn replace_if_given<T>(part: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *part = given;
    }
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Shown {
    draft_id: String,
    email: Address,
    updated_at: Time,
    in_reply_to: Option<String>,
    to: Vec<String>,
    cc: Vec<String>,
    bcc: Vec<String>,
    subject: String,
    text: String,
    /// Where `get_draft` goes on in a long text.
    next_offset: Option<usize>,
    html: Option<String>,
    html_truncated: Option<bool>,
    attachments: Vec<String>,
}

impl Shown {
    fn of(db: &Db, Draft { id, mailbox, updated_at, mail }: Draft, excerpt: Excerpt) -> Result<Shown> {
        let Outgoing { purpose, to, cc, bcc, subject, text, html, files, .. } = mail;
        let in_reply_to = if let Purpose::Reply(parent) = purpose { Some(parent) } else { None };
        let (email, attachments) =
            (db.mailbox(mailbox)?.address, files.into_iter().map(|file| file.filename).collect());
        let excerpt = Excerpt { html: html.is_some(), max_chars: usize::MAX, ..excerpt };
        let window = excerpt.window(&text);
        let (html, html_truncated) = excerpt.cut_html(html);
        Ok(Shown {
            draft_id: id,
            email,
            updated_at,
            in_reply_to,
            to,
            cc,
            bcc,
            subject,
            text: with_cut_marked(&window),
            next_offset: window.next_offset,
            html_truncated,
            html,
            attachments,
        })
    }
}

fn find(db: &Db, scope: &Scope, id: &str) -> Result<Draft> {
    match db.draft(&db.complete_draft_id(&scope.ids(db)?, id.trim(), false)?)? {
        Some(draft) if scope.holds(db, draft.mailbox)? => Ok(draft),
        _ => bail!(ToolError::not_found("draft", id)),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    /// The mailbox, where there are several.
    email: Option<Address>,
    /// Makes it a reply to this message.
    in_reply_to: Option<String>,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    parts: Parts,
}

async fn create(call: Call, Create { email, in_reply_to, parts }: Create) -> Result<Shown> {
    let scope = call.scope(email)?;
    let start = call.read(move |call, db| match in_reply_to {
        Some(id) => {
            let parent = scope.message(db, &id)?;
            call.shows(parent.key, [parent.summary.subject.as_str()]);
            Ok((parent.mailbox, Outgoing::reply(&parent.summary, String::new())))
        }
        None => Ok((scope.one(db)?.id, Outgoing::default())),
    });
    let (mailbox, mail) = start.await?;
    parts
        .save(&call, Draft { id: format!("draft_{}", random_hex::<12>()), mailbox, updated_at: Time::now(), mail })
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    draft_id: String,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    parts: Parts,
}

async fn update(call: Call, Update { draft_id, parts }: Update) -> Result<Shown> {
    let scope = call.scope(None)?;
    parts.save(&call, call.store.read(move |db| find(db, &scope, &draft_id)).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    email: Option<Address>,
    cursor: Option<String>,
    /// 1 to 100; default 25.
    limit: Option<u32>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Drafts {
    drafts: Vec<Shown>,
    next_cursor: Option<String>,
}

async fn list(call: Call, input: List) -> Result<Drafts> {
    let (scope, limit) = (call.scope(input.email)?, view::page_size(input.limit, 25)?);
    let before = Time(view::read_cursor(input.cursor.as_deref())?.unwrap_or(i64::MAX));
    let read = call.read(move |call, db| {
        let ids = db.draft_ids(&scope.ids(db)?, before, limit + 1)?;
        let show = |id: &String| Ok(((), Shown::of(db, find(db, &scope, id)?, call.excerpt())?));
        let page = call.size_budget().fill(ids.iter().take(limit as usize).map(show))?;
        let drafts: Vec<_> = page.into_iter().map(|((), draft)| draft).collect();
        let next_cursor =
            drafts.last().filter(|_| ids.len() > drafts.len()).map(|last| view::cursor(last.updated_at.0));
        Ok(Drafts { drafts, next_cursor })
    });
    read.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct One {
    draft_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Get {
    draft_id: String,
    /// Where to go on in a long text, from `next_offset`.
    #[serde(default)]
    offset: usize,
}

async fn get(call: Call, Get { draft_id, offset }: Get) -> Result<Shown> {
    let (scope, excerpt) = (call.scope(None)?, Excerpt { offset, ..call.excerpt() });
    call.store.read(move |db| Shown::of(db, find(db, &scope, &draft_id)?, excerpt)).await
}

async fn delete(call: Call, One { draft_id }: One) -> Result<Deleted> {
    let scope = call.scope(None)?;
    let write = call.store.write(move |tx| {
        let id = find(tx, &scope, &draft_id)?.id;
        tx.delete_draft(&id)?;
        Ok(Deleted { deleted: true, cancelled: None, id })
    });
    write.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendDraft {
    draft_id: String,
    /// Send a reply although its message has an answer.
    #[serde(default)]
    follow_up: bool,
}

async fn send(call: Call, SendDraft { draft_id, follow_up }: SendDraft) -> Result<Sent> {
    let scope = call.scope(None)?;
    let submit = call.submit(move |call, tx| {
        let draft_id = tx.complete_draft_id(&scope.ids(tx)?, draft_id.trim(), true)?;
        // The draft's id is the idempotency key of its send.
        for mailbox in scope.ids(tx)? {
            if let Some(sent) = tx.send_keyed(mailbox, &draft_id)? {
                return Ok(sent);
            }
        }
        let Draft { id, mailbox, mut mail, .. } = find(tx, &scope, &draft_id)?;
        mail.add_html_for_markdown();
        let parent = if let Purpose::Reply(parent) = &mail.purpose { Some(scope.message(tx, parent)?) } else { None };
        tx.delete_draft(&id)?;
        call.queue(
            tx,
            &scope,
            &tx.mailbox(mailbox)?,
            parent.as_ref(),
            mail,
            Repeats { key: Some(id), is_follow_up: follow_up },
        )
    });
    submit.await
}
