//! The JSON that programs written for e2a expect, made from the mail of any provider.
//! `restante listen` prints it, and webhook routes post it.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    mail::{parsed, plain, with_cut_marked},
    store::{Body, Db, Message},
};

/// One inbound message, with all that we know of it.
pub struct Received<'a> {
    message: &'a Message,
    body: Body,
    text: String,
    is_truncated: bool,
}

impl<'a> Received<'a> {
    pub fn load(db: &Db, message: &'a Message, max_chars: usize) -> Result<Received<'a>> {
        let body = db.body(message.key)?.context("the message has no body")?;
        let whole = db.text_for_reader(message, body.parsed(), db.holds_parent(message.key)?)?;
        let shown = plain::window(&whole, 0, max_chars);
        let (text, is_truncated) = (with_cut_marked(&shown), shown.next_offset.is_some());
        Ok(Received { message, body, text, is_truncated })
    }

    /// What `e2a listen --forward` posts, plus `trust`, `automated` and `hiddenText`.
    pub fn message(&self) -> Value {
        let summary = &self.message.summary;
        let mut message = self.common_fields(json!({
            "id": summary.id,
            "conversation_id": summary.conversation_id.as_deref().unwrap_or_default(),
            "read_status": "read",
            "labels": self.message.labels(),
            "created_at": format!("{:.3}", summary.created_at.timestamp()),
            "size_bytes": self.body.raw.len(),
            "parsed": { "text": self.text, "truncated": self.is_truncated },
        }));
        if let Some(html) = parsed::html(&self.body.raw) {
            message["parsed"]["html"] = html.into();
        }
        if let Some(reason) = &summary.flag {
            message["flagged"] = true.into();
            message["flag_reason"] = reason.as_str().into();
        }
        message["raw_message"] = BASE64_STANDARD.encode(&self.body.raw).into();
        camel_case(message)
    }

    /// The envelope of e2a's `email.received` webhook, with the id that e2a would give it.
    pub fn event(&self) -> Value {
        let summary = &self.message.summary;
        let mut data = self.common_fields(json!({
            "message_id": summary.id,
            "agent_email": self.message.address,
            "received_at": summary.created_at,
        }));
        if let Some(conversation) = &summary.conversation_id {
            data["conversation_id"] = conversation.as_str().into();
        }
        let digest = Sha256::digest(format!("{}|email.received", summary.id));
        json!({
            "type": "email.received",
            "id": format!("evt_{}", hex::encode(&digest[..16])),
            "schema_version": "1",
            "created_at": summary.created_at,
            "data": data,
        })
    }

    fn common_fields(&self, mut fields: Value) -> Value {
        let summary = &self.message.summary;
        for (name, value) in [
            ("direction", json!(summary.direction)),
            ("header_from", json!(summary.header_from)),
            ("envelope_from", json!(summary.envelope_from)),
            ("verified_domain", json!(summary.verified_domain)),
            ("authentication", json!(self.body.evidence.authentication)),
            ("to", json!(summary.to)),
            ("cc", json!(summary.cc)),
            ("reply_to", json!(summary.reply_to)),
            ("delivered_to", json!(self.message.address)),
            ("subject", json!(summary.subject)),
            ("attachments", json!(self.body.parsed().attachments)),
            ("trust", json!(self.message.trust)),
            ("automated", json!(self.body.parsed().automation.is_some())),
            ("hidden_text", json!(self.body.parsed().hidden_text)),
        ] {
            fields[name] = value;
        }
        fields
    }
}

fn camel_case(value: Value) -> Value {
    let rename = |name: String| {
        let mut words = name.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
    };
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (rename(name), camel_case(value))).collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.into_iter().map(camel_case).collect(),
        other => other,
    }
}
