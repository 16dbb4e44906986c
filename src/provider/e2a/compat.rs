//! What programs written for e2a expect, made from mail of any provider.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    mail::{
        Address, Summary,
        parsed::{self, ParsedMail},
        trust::{Evidence, Trust},
    },
    secrets::Secret,
    time::Time,
};

/// One inbound message, with all that we know of it.
pub struct Received<'a> {
    pub mailbox: &'a Address,
    pub summary: &'a Summary,
    pub evidence: &'a Evidence,
    pub trust: Trust,
    pub labels: &'a [String],
    pub parsed: &'a ParsedMail,
    pub raw: &'a [u8],
    pub text: &'a str,
    pub truncated: bool,
}

impl Received<'_> {
    /// What `e2a listen --forward` posts, plus `trust`, `automated` and `hiddenText`.
    pub fn message(&self) -> Value {
        let summary = self.summary;
        let mut message = self.common_fields(json!({
            "id": summary.id,
            "conversation_id": summary.conversation_id.as_deref().unwrap_or_default(),
            "read_status": "read",
            "labels": self.labels,
            "created_at": format!("{:.3}", summary.created_at.timestamp()),
            "size_bytes": self.raw.len(),
            "parsed": { "text": self.text, "truncated": self.truncated },
        }));
        if let Some(html) = parsed::html(self.raw) {
            message["parsed"]["html"] = html.into();
        }
        if let Some(reason) = &summary.flag {
            message["flagged"] = true.into();
            message["flag_reason"] = reason.as_str().into();
        }
        message["raw_message"] = BASE64_STANDARD.encode(self.raw).into();
        camel_case(message)
    }

    /// The envelope of e2a's `email.received` webhook, with the id that e2a would give it.
    pub fn event(&self) -> Value {
        let summary = self.summary;
        let mut data = self.common_fields(json!({
            "message_id": summary.id,
            "agent_email": self.mailbox,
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
        let summary = self.summary;
        for (name, value) in [
            ("direction", json!(summary.direction)),
            ("header_from", json!(summary.header_from)),
            ("envelope_from", json!(summary.envelope_from)),
            ("verified_domain", json!(summary.verified_domain)),
            ("authentication", json!(self.evidence.authentication)),
            ("to", json!(summary.to)),
            ("cc", json!(summary.cc)),
            ("reply_to", json!(summary.reply_to)),
            ("delivered_to", json!(self.mailbox)),
            ("subject", json!(summary.subject)),
            ("attachments", json!(self.parsed.attachments)),
            ("trust", json!(self.trust)),
            ("automated", json!(self.parsed.automated)),
            ("hidden_text", json!(self.parsed.hidden_text)),
        ] {
            fields[name] = value;
        }
        fields
    }
}

/// The headers that go with an event's `body`.
pub fn event_headers(body: &[u8], secret: &Secret, now: Time) -> [(&'static str, String); 3] {
    let seconds = now.timestamp().as_second();
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
    let signature = mac.chain_update(format!("{seconds}.")).chain_update(body).finalize().into_bytes();
    [
        ("X-E2A-Signature", format!("t={seconds},v1={}", hex::encode(signature))),
        ("X-E2A-Event-Type", "email.received".to_owned()),
        ("X-E2A-Schema-Version", "1".to_owned()),
    ]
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

/// A tool error's text, in the form that hosts know from e2a's MCP server.
pub fn error_text(code: &str, retryable: bool, message: &str) -> String {
    format!("e2a error [{code}]{}: {message}", if retryable { " (retryable)" } else { "" })
}
