//! Why a delivery stands where it does, and what a person can do about it.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    // Held.
    NotAllowed,
    Unverified,
    ReplyToNotAllowed,
    Flagged,
    TooOld,
    RouteGone,
    Paused,
    HandedOver,
    ThreadCap,
    SenderCap,
    MailboxCap,
    // Waiting, or parked.
    EndpointDown,
    AttemptFailed,
    EndpointRefused,
    CutOff,
    Unfetchable,
    // Over.
    NoRoute,
    OwnMail,
    Duplicate,
    Trashed,
    Silent,
    Rejected,
    Automated,
    Observed,
    AlreadyAnswered,
    AnsweredByTool,
}

impl Reason {
    pub fn meaning(self) -> &'static str {
        match self {
            Reason::NotAllowed => "the sender is not on the route's allow list",
            Reason::Unverified => "the sender is unverified",
            Reason::ReplyToNotAllowed => "a reply would go to an address that is not allowed",
            Reason::Flagged => "the provider flagged it",
            Reason::TooOld => "it was over 7 days old when the mailbox was first listed",
            Reason::RouteGone => "its route is no longer set up",
            Reason::Paused => "its thread is paused",
            Reason::HandedOver => "the agent handed this thread to a person",
            Reason::ThreadCap => "its thread reached the cap on automatic replies",
            Reason::SenderCap => "its sender reached the hourly cap on automatic replies",
            Reason::MailboxCap => "the mailbox reached the daily cap on automatic replies",
            Reason::EndpointDown => "the endpoint cannot take it now",
            Reason::AttemptFailed => "the attempt failed",
            Reason::EndpointRefused => "the endpoint refused it",
            Reason::CutOff => "the answer was cut off, and was not mailed",
            Reason::Unfetchable => "the provider lists it but does not serve it",
            Reason::NoRoute => "no route matched it",
            Reason::OwnMail => "it is the mailbox's own mail",
            Reason::Duplicate => "it is a second copy of an earlier message",
            Reason::Trashed => "it is in the trash",
            Reason::Silent => "the agent chose not to answer",
            Reason::Rejected => "a person rejected it",
            Reason::Automated => "it is automated mail, which is shown to the agent and never answered",
            Reason::Observed => "the route mails nothing back",
            Reason::AlreadyAnswered => "it already has a reply",
            Reason::AnsweredByTool => "the agent replied with its own tool",
        }
    }

    pub fn with(self, detail: Option<String>) -> String {
        detail.map_or_else(|| self.meaning().to_owned(), |detail| format!("{}: {detail}", self.meaning()))
    }

    /// What to do about message `id`, if anything.
    pub fn remedy(self, id: &str) -> Option<String> {
        Some(match self {
            Reason::NotAllowed => format!("`restante approve {id}` lets it through; with --always, its sender too"),
            Reason::Unverified | Reason::ReplyToNotAllowed | Reason::Flagged | Reason::TooOld => {
                format!("read it with `restante show {id}`, then `restante approve {id}` or `restante reject {id}`")
            }
            Reason::RouteGone => format!("set the route up again, or `restante replay {id}` to the present routes"),
            Reason::Paused | Reason::HandedOver | Reason::ThreadCap => {
                format!(
                    "`restante resume --thread {id}` lets the agent go on; `restante reply {id}` answers it yourself"
                )
            }
            Reason::SenderCap | Reason::MailboxCap => {
                format!("it goes on by itself, or now by `restante approve {id}`")
            }
            Reason::EndpointDown => "start the agent; the mail waits for it".to_owned(),
            Reason::AttemptFailed | Reason::EndpointRefused => {
                format!("see the agent's log, then `restante replay {id}`")
            }
            Reason::CutOff => format!("raise `max_output_tokens` or the model's context, then `restante replay {id}`"),
            Reason::Unfetchable => format!("it is tried again by itself; `restante reject {id}` dismisses it"),
            Reason::NoRoute => format!("add a route, then `restante replay {id}`"),
            Reason::Trashed => "restoring it delivers it".to_owned(),
            _ => return None,
        })
    }
}
