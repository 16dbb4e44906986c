//! The lines that `listen` prints for a message. Scripts parse them, so their format must not change.

use std::borrow::Cow;

use serde::Deserialize;

use crate::{
    cli::shared::{print, when::LOCAL_ZONE},
    mail::trust::Authentication,
    state::{delivery, send},
    time::Time,
    tools::owner::listener::Outcome,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mail {
    pub id: String,
    header_from: Option<String>,
    verified_domain: Option<String>,
    authentication: Option<Authentication>,
    subject: String,
    created_at: Time,
    parsed: Parsed,
}

#[derive(Default, Deserialize)]
struct Parsed {
    text: String,
}

impl Mail {
    pub fn without_text(self) -> Mail {
        Mail { parsed: Parsed::default(), ..self }
    }

    pub fn text(&self) -> Cow<'_, str> {
        print::text(self.parsed.text.trim())
    }

    pub fn fields(&self) -> String {
        format!("{}\t{}\t{}", print::line(&self.id), self.sender(), self.created_at)
    }

    pub fn summary(&self) -> String {
        let time = LOCAL_ZONE.to_datetime(self.created_at.timestamp()).strftime("%-I:%M:%S %p").to_string();
        let dmarc = match self.authentication.as_ref().map_or("", |verdicts| &verdicts.dmarc.status) {
            "" => "not evaluated (providerless delivery)".to_owned(),
            "pass" => format!("pass (verified domain: {})", self.verified_domain.as_deref().unwrap_or("unavailable")),
            other => other.to_owned(),
        };
        let (dmarc, subject) = (print::line(&dmarc), print::line(&self.subject));
        format!("[{time}] Claimed From: {} | DMARC: {dmarc} | Subject: {subject}", self.sender())
    }

    /// The lines that report the outcome of forwarding this message, and of the reply if there is one.
    pub fn outcome_lines(&self, Outcome { state, why, reply }: &Outcome, url: &str) -> impl Iterator<Item = String> {
        let (id, why) = (print::line(&self.id), print::line(why.as_deref().unwrap_or_default()));
        let delivery = match state {
            delivery::Status::Answered | delivery::Status::Drafted | delivery::Status::Delivered => {
                format!("Forwarded {id} to {url}")
            }
            delivery::Status::Declined | delivery::Status::Unanswered => format!("No reply to {id}: {why}"),
            delivery::Status::Waiting => format!("Forward failed: {why}. {id} is kept, and tried again"),
            delivery::Status::Held | delivery::Status::Parked => {
                format!("{id} is {state}: {why}. See `restante why {id}`")
            }
        };
        let reply = reply.map(|state| match state {
            send::Status::Sent => format!("Replied to {} ({id})", self.sender()),
            state => format!("The reply to {id} has not gone out ({state}). See `restante why {id}`"),
        });
        std::iter::once(delivery).chain(reply)
    }

    fn sender(&self) -> Cow<'_, str> {
        print::line(self.header_from.as_deref().unwrap_or("(missing)"))
    }
}
