//! Mail on its way out, before any provider has shaped it.

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use mail_builder::MessageBuilder;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Address, Stage, Summary, markup::markdown_to_html, parsed::ParsedMail, plain::one_line};
use crate::time::Time;

const MAX_RECIPIENTS: usize = 50;
const MAX_SUBJECT_CHARS: usize = 2000;
const MAX_BODY_CHARS: usize = 1 << 20;

/// Always complete: a reply names its recipients and subject even where the provider derives them, so that what
/// is checked and reviewed is what goes out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outgoing {
    pub purpose: Purpose,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub reply_to: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    pub files: Vec<File>,
    pub template: Option<Template>,
    pub conversation_id: Option<String>,
    pub send_at: Option<Time>,
}

/// Carries the provider's id of the message that is answered or passed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    New,
    Reply(String),
    Forward(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub filename: String,
    pub content_type: String,
    /// Standard base64.
    pub data: String,
}

impl File {
    pub fn new(filename: String, content_type: String, bytes: &[u8]) -> File {
        File { filename, content_type, data: BASE64_STANDARD.encode(bytes) }
    }

    /// A message with these files as its attachments, so that they can be read as any others are.
    pub fn as_mime(files: &[File]) -> anyhow::Result<Vec<u8>> {
        let mut message = MessageBuilder::new().text_body("");
        for File { filename, content_type, data } in files {
            message = message.attachment(content_type, filename, BASE64_STANDARD.decode(data)?);
        }
        Ok(message.write_to_vec()?)
    }

    pub fn size_bytes(&self) -> usize {
        self.data.trim_end_matches('=').len() * 3 / 4
    }
}

/// A template kept at the provider, named by one of `id` and `alias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub id: Option<String>,
    pub alias: Option<String>,
    pub data: Option<serde_json::Map<String, serde_json::Value>>,
}

impl Outgoing {
    pub const MAX_BYTES: usize = 10 << 20;
    pub const MAX_FILES: usize = 10;

    pub fn reply(parent: &Summary, text: String) -> Outgoing {
        Outgoing {
            purpose: Purpose::Reply(parent.id.clone()),
            to: parent.reply_recipients(),
            subject: prefixed("Re:", &parent.subject),
            text,
            ..Outgoing::default()
        }
    }

    pub fn forward(parent: &Summary, comment: String) -> Outgoing {
        let (purpose, subject) = (Purpose::Forward(parent.id.clone()), prefixed("Fwd:", &parent.subject));
        Outgoing { purpose, subject, text: comment, ..Outgoing::default() }
    }

    /// Adds to Cc each of `addresses` that does not get the mail yet.
    pub fn copy_to(&mut self, addresses: impl IntoIterator<Item = Address>) {
        for address in addresses {
            if !address.is_among(self.recipients()) {
                self.cc.push(address.to_string());
            }
        }
    }

    /// Replaces the body with `text`, and with its HTML form if it has Markdown.
    pub fn set_markdown(&mut self, text: String) {
        (self.html, self.text) = (markdown_to_html(&text), text);
    }

    /// Gives mail without HTML the HTML form of its Markdown. A forward gets none, since that would lack the original.
    pub fn add_html_for_markdown(&mut self) {
        if self.html.is_none() && !matches!(self.purpose, Purpose::Forward(_)) && self.text.len() <= MAX_BODY_CHARS / 4
        {
            self.html = markdown_to_html(&self.text);
        }
    }

    /// Adds a signature under the usual delimiter, by which mail programs know it.
    pub fn sign(&mut self, signature: &str) {
        self.text += &signature_block(signature);
        if let Some(html) = &mut self.html {
            *html += &format!("<p>-- <br>{}</p>\n", as_html(undelimited(signature)));
        }
    }

    pub fn text_without(&self, signature: Option<&str>) -> &str {
        signature.and_then(|signature| self.text.strip_suffix(&signature_block(signature))).unwrap_or(&self.text)
    }

    pub fn quote(&mut self, parent: &Summary, parsed: &ParsedMail) {
        let sender = parent.header_from.as_deref().unwrap_or("the sender");
        let opening = format!("On {}, {sender} wrote:", date_line(parent.created_at));
        if let Some(html) = &mut self.html {
            *html +=
                &format!("<p>{}</p><blockquote>{}</blockquote>\n", as_html(&opening), as_html(parsed.text.whole()));
        }
        self.text += &format!("\n\n{opening}\n");
        self.text.extend(parsed.text.whole().lines().flat_map(|line| ["> ", line, "\n"]));
    }

    /// Turns a forward into new mail that holds the original, for a provider that cannot forward it itself.
    pub fn enclose(&mut self, parent: &Summary, parsed: &ParsedMail, files: Vec<File>) {
        self.purpose = Purpose::New;
        self.html = None;
        self.text += &format!(
            "\n\n---------- Forwarded message ----------\nFrom: {}\nDate: {}\nSubject: {}\nTo: {}\n\n{}",
            parent.header_from.as_deref().unwrap_or_default(),
            date_line(parent.created_at),
            parent.subject,
            parent.to.join(", "),
            parsed.text.whole(),
        );
        self.files.extend(files);
    }

    pub fn recipients(&self) -> impl Iterator<Item = &String> {
        self.to.iter().chain(&self.cc).chain(&self.bcc)
    }

    /// Refuses now what a provider would refuse later, when the caller may be gone.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.to.is_empty(), "the message has no recipient in `to`");
        if self.template.is_none() {
            ensure!(!self.subject.trim().is_empty(), "`subject` is required");
            ensure!(!self.text.trim().is_empty() || matches!(self.purpose, Purpose::Forward(_)), "`text` is required");
        }
        self.check_parts()
    }

    /// Checks only the parts that are filled in, so that an incomplete draft passes.
    pub fn check_parts(&self) -> anyhow::Result<()> {
        ensure!(self.recipients().count() <= MAX_RECIPIENTS, "a message takes at most {MAX_RECIPIENTS} recipients");
        for recipient in self.recipients().chain(&self.reply_to) {
            Address::of(recipient)?;
        }
        ensure!(self.subject.chars().count() <= MAX_SUBJECT_CHARS, "`subject` is over {MAX_SUBJECT_CHARS} characters");
        check_header_value("subject", &self.subject)?;
        check_header_value("conversation_id", self.conversation_id.as_deref().unwrap_or_default())?;

        let html = self.html.as_deref().unwrap_or_default();
        for (name, body) in [("text", self.text.as_str()), ("html", html)] {
            ensure!(body.chars().count() <= MAX_BODY_CHARS, "`{name}` is over {MAX_BODY_CHARS} characters");
            ensure!(!body.contains('\0'), "`{name}` holds a NUL character");
        }
        ensure!(self.files.len() <= Self::MAX_FILES, "a message takes at most {} attachments", Self::MAX_FILES);
        let size = self.subject.len() + self.text.len() + html.len();
        let size = size + self.files.iter().map(File::size_bytes).sum::<usize>();
        ensure!(size <= Self::MAX_BYTES, "the message is {size} bytes with its attachments; the limit is 10 MiB");
        for file in &self.files {
            check_header_value("filename", &file.filename)?;
            check_header_value("content_type", &file.content_type)?;
            BASE64_STANDARD.decode(&file.data).with_context(|| format!("{:?} is not valid base64", file.filename))?;
        }
        Ok(())
    }
}

fn as_html(text: &str) -> String {
    text.lines().map(ammonia::clean_text).collect::<Vec<_>>().join("<br>").replace("&#32;", " ")
}

fn signature_block(signature: &str) -> String {
    format!("\n\n-- \n{}", undelimited(signature))
}

/// People often write the delimiter into their signature.
fn undelimited(signature: &str) -> &str {
    let signature = signature.trim();
    signature.split_once('\n').filter(|(first, _)| first.trim() == "--").map_or(signature, |(_, rest)| rest.trim())
}

fn check_header_value(name: &str, value: &str) -> anyhow::Result<()> {
    ensure!(!value.contains(|c: char| c.is_control() && c != '\t'), "`{name}` holds a line break or control character");
    Ok(())
}

fn prefixed(prefix: &str, subject: &str) -> String {
    let subject: String = one_line(subject.trim()).chars().take(MAX_SUBJECT_CHARS - 8).collect();
    match subject.get(..prefix.len()) {
        Some(start) if start.eq_ignore_ascii_case(prefix) => subject,
        _ if subject.is_empty() => format!("{prefix} your message"),
        _ => format!("{prefix} {subject}"),
    }
}

fn date_line(time: Time) -> String {
    time.timestamp().strftime("%a, %-d %b %Y at %H:%M UTC").to_string()
}

/// A provider's answer to a send that it has taken.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub stage: Stage,
    pub receipt: Receipt,
}

/// What the provider said when it took a send. `status` is its own word, which is shown and never acted on.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Receipt {
    pub status: String,
    pub message_id: String,
    pub provider_message_id: Option<String>,
    pub sent_as: Option<String>,
    pub method: Option<String>,
    pub approval_expires_at: Option<Time>,
    pub scheduled_at: Option<Time>,
    /// Recipients that the server refused. Each has a send of its own, which fails or waits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_sent_to: Vec<Address>,
}
