//! Incoming mail: its authentication verdict, its conversation and its WebSocket frame.

use std::time::Duration;

use bytes::Bytes;
use mail_builder::MessageBuilder;
use mail_builder::headers::raw::Raw;
use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use super::lifecycle::Step;
use super::message::{Flag, Message, ReadStatus, Review, Summary};
use super::outbound::{CONVERSATION_HEADER, RELAY_DOMAIN};
use super::{mime, random_id};

pub const MAX_MAIL_BYTES: usize = 10 << 20;

#[derive(Clone, Debug)]
pub struct Incoming {
    /// The receiving mailbox. `None` means the first one.
    pub mailbox: Option<String>,
    pub raw: Vec<u8>,
    pub dmarc: Dmarc,
    /// Adds a DKIM pass for this domain.
    pub dkim_domain: Option<String>,
    /// How long ago the gateway stored it.
    pub age: Duration,
    pub read: bool,
    /// Whether a frame is sent on arrival. Unread mail is still announced when a WebSocket next connects.
    pub announce: bool,
    pub flagged: bool,
    /// Whether the mail is held for review until it is released. It stays flagged afterwards.
    pub held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dmarc {
    Pass,
    Fail,
    None,
}

impl Incoming {
    /// Mail from raw MIME. It is unread, is announced, and passes DMARC.
    pub fn raw(raw: impl Into<Vec<u8>>) -> Self {
        Self {
            mailbox: None,
            raw: raw.into(),
            dmarc: Dmarc::Pass,
            dkim_domain: None,
            age: Duration::ZERO,
            read: false,
            announce: true,
            flagged: false,
            held: false,
        }
    }

    /// A plain mail to the mailbox `to`, with a fresh `Message-ID`. `from` may carry a display name.
    pub fn text(from: &str, to: &str, subject: &str, text: &str) -> Self {
        let mut raw = Vec::new();
        MessageBuilder::new()
            .header("From", Raw::new(from))
            .header("To", Raw::new(to))
            .subject(subject)
            .message_id(format!("{}@sender.test", random_id("")))
            .text_body(text)
            .serialize(&mut raw);
        Self { mailbox: Some(to.into()), ..Self::raw(raw) }
    }
}

/// How a mail reached the gateway.
pub enum Transport {
    /// By SMTP, with the envelope sender. A bounce has none.
    Smtp(Option<String>),
    Loopback,
}

impl Gateway {
    /// Stores a mail and returns its id. Without a `transport`, the mail counts as sent over SMTP by its From address.
    pub fn receive(&mut self, mail: Incoming, transport: Option<Transport>) -> String {
        let mailbox = mail.mailbox.as_ref().or(self.options.mailboxes.first());
        let mailbox = mailbox.expect("the sandbox has a mailbox").to_lowercase();
        let raw = Bytes::from(mail.raw);
        let parsed = mime::parse(&raw);
        let author = mime::author(&parsed);
        let transport = transport.unwrap_or_else(|| Transport::Smtp(mime::addresses(parsed.from()).pop()));

        let is_from_here = match &transport {
            Transport::Smtp(sender) => sender.as_deref().is_some_and(|sender| mime::domain(sender) == RELAY_DOMAIN),
            Transport::Loopback => true,
        };
        let conversations = &mut self.mailbox(&mailbox).conversations;
        let conversation_id = match parsed.header_raw(CONVERSATION_HEADER) {
            Some(id) if is_from_here => Some(id.trim().to_owned()),
            _ => mime::ancestors(&parsed).iter().rev().find_map(|id| conversations.get(id)).cloned(),
        };
        let message_id = parsed.message_id().map(String::from);
        conversations.extend(message_id.clone().zip(conversation_id.clone()));

        let (envelope_from, authentication, mut steps) = match transport {
            Transport::Loopback => (None, None, vec![Step::LOOPED_BACK]),
            Transport::Smtp(sender) => {
                let verdict = Authentication::new(mail.dmarc, author.as_deref(), sender.as_deref(), mail.dkim_domain);
                let steps = vec![Step::RECEIVED, verdict.step()];
                (sender, Some(verdict), steps)
            }
        };
        steps.extend(mail.held.then_some(Step::HELD));

        let (id, created_at) = (random_id("msg_"), self.now() - mail.age);
        let flag = Flag { flagged: true, flag_reason: "the inbox's policy does not know this sender" };
        let summary = Summary {
            id: id.clone(),
            header_from: author,
            envelope_from,
            verified_domain: authentication.as_ref().and_then(Authentication::verified_domain),
            to: mime::addresses(parsed.to()),
            cc: mime::addresses(parsed.cc()),
            reply_to: mime::addresses(parsed.reply_to()),
            delivered_to: mailbox.clone(),
            subject: mime::subject(&parsed),
            conversation_id,
            read_status: if mail.read { ReadStatus::Read } else { ReadStatus::Unread },
            flag: (mail.flagged || mail.held).then_some(flag),
            created_at,
            ..Summary::default()
        };
        let mut message = Message {
            mailbox: mailbox.clone(),
            summary,
            message_id,
            authentication,
            review: mail.held.then_some(Review::Pending),
            lifecycle: steps.into_iter().map(|step| (step, created_at)).collect(),
            ..Message::default()
        };
        message.set_raw(raw.clone(), &parsed);
        self.insert(message);
        if mail.announce {
            self.announce(&mailbox, &id);
        }
        id
    }
}

#[derive(Serialize)]
pub struct Authentication {
    spf: Check,
    dkim: Vec<Check>,
    dmarc: DmarcCheck,
}

#[derive(Serialize)]
struct Check {
    status: Dmarc,
    domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<&'static str>,
    aligned: Option<bool>,
}

#[derive(Serialize)]
struct DmarcCheck {
    status: Dmarc,
    domain: Option<String>,
    policy: Option<&'static str>,
    aligned_by: Vec<&'static str>,
}

impl Authentication {
    /// Invents SPF and DKIM results that lead to the `wanted` verdict. Mail without exactly one author gets DMARC
    /// `none`.
    fn new(wanted: Dmarc, author: Option<&str>, sender: Option<&str>, dkim_domain: Option<String>) -> Self {
        let domain = author.map(mime::domain);
        let status = if domain.is_some() { wanted } else { Dmarc::None };
        let (passed, has_policy) = (status == Dmarc::Pass, status != Dmarc::None);
        let spf = Check {
            status: if wanted == Dmarc::Fail { Dmarc::Fail } else { Dmarc::Pass },
            domain: sender.or(author).map(mime::domain),
            selector: None,
            aligned: passed.then_some(true),
        };
        let dkim = dkim_domain.map(|signer| Check {
            status: Dmarc::Pass,
            aligned: has_policy.then(|| passed && domain.as_ref() == Some(&signer)),
            selector: Some("sandbox"),
            domain: Some(signer),
        });
        let alignments = [("spf", spf.aligned), ("dkim", dkim.as_ref().and_then(|dkim| dkim.aligned))];
        let aligned_by = alignments.into_iter().filter_map(|(name, aligned)| aligned?.then_some(name)).collect();
        let dmarc = DmarcCheck { status, domain, policy: has_policy.then_some("reject"), aligned_by };
        Self { spf, dkim: dkim.into_iter().collect(), dmarc }
    }

    fn verified_domain(&self) -> Option<String> {
        self.dmarc.domain.clone().filter(|_| self.dmarc.status == Dmarc::Pass)
    }

    fn step(&self) -> Step {
        match self.dmarc.status {
            Dmarc::Pass => Step::DMARC_PASS,
            Dmarc::Fail => Step::DMARC_FAIL,
            Dmarc::None => Step::DMARC_NONE,
        }
    }
}
