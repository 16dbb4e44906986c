//! Sending. Files cannot travel in the request: they are uploaded to a draft, which the request then names.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::wire;
use crate::{
    mail::{Accepted, Address, File, Outgoing, Purpose, Receipt, Stage, Template},
    provider::{Fault, FaultKind, rest::Rest},
};

pub async fn prepare(rest: &Rest, mailbox: &Address, mail: &Outgoing) -> Result<Vec<u8>, Fault> {
    if mail.send_at.is_some() {
        return Err(Fault::new(FaultKind::CannotSchedule, "cannot_schedule", "this provider cannot schedule mail"));
    }
    if mail.reply_to.len() > 1 {
        return Err(Fault::invalid("this provider takes one `reply_to` address"));
    }
    let reply_to_email_id = match &mail.purpose {
        Purpose::New => None,
        Purpose::Reply(parent) => Some(parent.as_str()),
        Purpose::Forward(_) => return Err(Fault::invalid("this provider cannot forward a message itself")),
    };
    let template = match &mail.template {
        Some(template) => Some(by_key(rest, template).await?),
        None => None,
    };
    let request = wire::Send {
        from: mailbox,
        to: &mail.to,
        cc: &mail.cc,
        bcc: &mail.bcc,
        reply_to: mail.reply_to.first().map(String::as_str),
        reply_to_email_id,
        subject: template.is_none().then_some(&mail.subject),
        text: template.is_none().then_some(&mail.text),
        html: mail.html.as_deref(),
        template,
        draft_id: if mail.files.is_empty() { None } else { Some(draft(rest, mailbox, mail).await?) },
    };
    serde_json::to_vec(&request).map_err(Fault::malformed)
}

pub async fn send(rest: &Rest, request: bytes::Bytes, key: &str) -> Result<Accepted, Fault> {
    let post = rest.request(Method::POST, &["emails"]).header(CONTENT_TYPE, "application/json");
    let answer = rest.call(post.header("Idempotency-Key", key).body(request)).await.map_err(|fault| match fault {
        // The first try may still be running, and the wording of that answer is not published.
        Fault { status: Some(409), kind: FaultKind::Refused, .. } => Fault { kind: FaultKind::Unclear, ..fault },
        fault => fault,
    })?;
    let wire::Created { id, provider_message_id } = answer.json()?;
    let receipt = Receipt { status: "accepted".into(), message_id: id, provider_message_id, ..Receipt::default() };
    Ok(Accepted { stage: Stage::UnderWay, receipt })
}

/// A send names its template by key, never by id.
async fn by_key(rest: &Rest, template: &Template) -> Result<wire::Template, Fault> {
    let key = match (&template.alias, &template.id) {
        (Some(key), _) => key.clone(),
        (None, Some(id)) => {
            let found: Value = rest.call(rest.request(Method::GET, &["templates", id])).await?.json()?;
            let key = found["template"]["key"].as_str();
            key.ok_or_else(|| Fault::invalid("give the template's key as `template_alias`"))?.to_owned()
        }
        (None, None) => return Err(Fault::invalid("the template has neither an id nor an alias")),
    };
    Ok(wire::Template { key, data: template.data.clone().unwrap_or_default() })
}

/// The id of a new draft that holds the mail's files.
async fn draft(rest: &Rest, mailbox: &Address, mail: &Outgoing) -> Result<String, Fault> {
    let head = json!({ "from": mailbox, "to": mail.to, "subject": mail.subject });
    let draft: wire::Created = rest.call(rest.request(Method::POST, &["drafts"]).json(&head)).await?.json()?;
    for file in &mail.files {
        if let Err(fault) = upload(rest, &draft.id, file).await {
            // The next try makes its own draft. One that is left behind is only clutter.
            rest.call(rest.request(Method::DELETE, &["drafts", &draft.id])).await.ok();
            return Err(fault);
        }
    }
    Ok(draft.id)
}

async fn upload(rest: &Rest, draft: &str, file: &File) -> Result<(), Fault> {
    let bytes = BASE64_STANDARD.decode(&file.data).map_err(|_| Fault::invalid("an attachment is not valid base64"))?;
    let request = rest
        .request(Method::POST, &["drafts", draft, "attachments"])
        .header(CONTENT_TYPE, &file.content_type)
        .header("X-Filename", utf8_percent_encode(&file.filename, CONTROLS).to_string());
    rest.call(request.body(bytes)).await?.json::<wire::Created>().map(drop)
}
