//! Why a delivery is held, has failed or has ended, and what a person can do about it.

use strum::{EnumString, IntoStaticStr};

pub trait Reason {
    /// The word that tool results show, and that the mirror stores.
    fn code(&self) -> &'static str;

    fn meaning(&self) -> &'static str;

    /// What to do about the message with this id, if anything.
    fn remedy(&self, id: &str) -> Option<String>;

    fn explain(&self, detail: Option<&str>) -> String {
        detail.map_or_else(|| self.meaning().to_owned(), |detail| format!("{}: {detail}", self.meaning()))
    }
}

/// Why mail is kept from the agent until a person acts, or until a cap lifts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Hold {
    NotAllowed,
    Unverified,
    ReplyToNotAllowed,
    Flagged,
    TooOld,
    Unreadable,
    RouteGone,
    Paused,
    HandedOver,
    ThreadCap,
    SenderCap,
    MailboxCap,
}

impl Hold {
    /// Whether the whole thread is held, so that resuming the thread releases the mail.
    pub fn is_of_thread(self) -> bool {
        matches!(self, Hold::Paused | Hold::HandedOver | Hold::ThreadCap)
    }
}

impl Reason for Hold {
    fn code(&self) -> &'static str {
        self.into()
    }

    fn meaning(&self) -> &'static str {
        match self {
            Hold::NotAllowed => "the sender is not on the route's allow list",
            Hold::Unverified => "the sender is unverified",
            Hold::ReplyToNotAllowed => "a reply would go to an address that is not allowed",
            Hold::Flagged => "the provider flagged it",
            Hold::TooOld => "it was over 7 days old when the mailbox was first listed",
            Hold::Unreadable => "its text cannot be read",
            Hold::RouteGone => "its route is no longer set up",
            Hold::Paused => "its thread is paused",
            Hold::HandedOver => "the agent handed this thread to a person",
            Hold::ThreadCap => "its thread reached the cap on automatic replies",
            Hold::SenderCap => "its sender reached the hourly cap on automatic replies",
            Hold::MailboxCap => "the mailbox reached the daily cap on automatic replies",
        }
    }

    fn remedy(&self, id: &str) -> Option<String> {
        Some(match self {
            Hold::NotAllowed => {
                format!("`restante approve {id}` lets it through; add --always to allow its sender from now on")
            }
            Hold::Unverified | Hold::ReplyToNotAllowed | Hold::Flagged | Hold::TooOld => {
                format!("read it with `restante show {id}`, then `restante approve {id}` or `restante reject {id}`")
            }
            Hold::Unreadable => {
                format!("`restante reply {id}` can ask the sender for plain mail; `restante reject {id}` dismisses it")
            }
            Hold::RouteGone => format!("set the route up again, or `restante replay {id}` to the present routes"),
            Hold::Paused | Hold::HandedOver | Hold::ThreadCap => {
                format!(
                    "`restante resume --thread {id}` lets the agent go on; `restante reply {id}` answers it yourself"
                )
            }
            Hold::SenderCap | Hold::MailboxCap => format!("it goes on by itself, or now by `restante approve {id}`"),
        })
    }
}

/// Why a turn gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FailureReason {
    EndpointDown,
    EndpointFailing,
    AttemptFailed,
    EndpointRefused,
    CutOff,
    TooLong,
}

impl Reason for FailureReason {
    fn code(&self) -> &'static str {
        self.into()
    }

    fn meaning(&self) -> &'static str {
        match self {
            FailureReason::EndpointDown => "the endpoint cannot take it now",
            FailureReason::EndpointFailing => "the endpoint fails every turn",
            FailureReason::AttemptFailed => "the attempt failed",
            FailureReason::EndpointRefused => "the endpoint refused it",
            FailureReason::CutOff => "the answer was cut off, and was not mailed",
            FailureReason::TooLong => "the agent saw only part of it, and gave no answer",
        }
    }

    fn remedy(&self, id: &str) -> Option<String> {
        Some(match self {
            FailureReason::EndpointDown => "start the agent, or correct the route; the mail waits for it".to_owned(),
            FailureReason::EndpointFailing => "see the agent's log; the mail waits, and uses up no attempts".to_owned(),
            FailureReason::AttemptFailed | FailureReason::EndpointRefused => {
                format!("fix the cause, then run `restante replay {id}`")
            }
            FailureReason::CutOff => {
                format!("raise `max_output_tokens` or the model's context, then `restante replay {id}`")
            }
            FailureReason::TooLong => {
                format!("read it with `restante show {id}`; or raise the model's context, then `restante replay {id}`")
            }
        })
    }
}

/// Why a person's mail has no answer, although its turn is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NoAnswer {
    DraftExpired,
    /// Newer mail from its sender made its draft stale, and the agent wrote no other.
    Superseded,
    Silent,
    /// It counts as automated, but came through a contact form or a group.
    Automated,
    /// Someone other than the owner wrote it, and it carries a notice's code.
    Private,
}

impl Reason for NoAnswer {
    fn code(&self) -> &'static str {
        self.into()
    }

    fn meaning(&self) -> &'static str {
        match self {
            NoAnswer::DraftExpired => "its draft expired, because nobody reviewed it in time",
            NoAnswer::Superseded => "its draft was withdrawn when its sender wrote again, and no other took its place",
            NoAnswer::Private => "it carries the code of a notice, so no agent may see it",
            NoAnswer::Silent => "the agent chose not to answer",
            NoAnswer::Automated => "a person may have written it, but it counts as automated and was not answered",
        }
    }

    fn remedy(&self, id: &str) -> Option<String> {
        let again = match self {
            NoAnswer::Automated => format!("set `answer_automated`, then `restante replay {id}`"),
            NoAnswer::Superseded | NoAnswer::Private => format!("read it with `restante show {id}`"),
            NoAnswer::DraftExpired | NoAnswer::Silent => format!("`restante replay {id}` asks the agent again"),
        };
        Some(format!("{again}; `restante reply {id}` answers it yourself; `restante reject {id}` dismisses it"))
    }
}

/// How a delivery ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Answered,
    AlreadyAnswered,
    AnsweredByTool,
    /// The owner wrote to its sender with another mail program.
    AnsweredByOwner,
    /// This message is the owner's reply to someone else. The mailbox only got a copy.
    OwnersReply,
    /// An agent waited for this answer to its own mail, and has shown that it got it.
    Awaited,
    Delivered,
    Observed,
    Automated,
    OwnMail,
    Duplicate,
    /// It reports that a send failed, and that send shows the failure.
    Bounce,
    Trashed,
    Silent,
    Rejected,
    /// The mail was listed as unanswered, and a person chose not to answer it.
    Dismissed,
    Cancelled,
    /// This message is the owner's `stop` command. It cancelled a turn, and needs no turn itself.
    Stop,
    Rerouted,
}

impl Reason for Ending {
    fn code(&self) -> &'static str {
        self.into()
    }

    fn meaning(&self) -> &'static str {
        match self {
            Ending::Answered => "an answer was written",
            Ending::AlreadyAnswered => "another reply to it was written",
            Ending::AnsweredByTool => "the agent wrote a reply with its own tool",
            Ending::AnsweredByOwner => "the owner wrote to its sender in this thread",
            Ending::Cancelled => "the owner cancelled it; what the agent had done by then is not undone",
            Ending::Stop => "it stopped the agent's work in its thread",
            Ending::OwnersReply => "it is the owner's reply to someone else, and needs no answer",
            Ending::Dismissed => "the owner left it unanswered",
            Ending::Awaited => "the agent was waiting for it, and got it from `wait_for_message`",
            Ending::Delivered => "the webhook took it",
            Ending::Observed => "the route mails nothing back",
            Ending::Automated => "it is automated mail, which is shown to the agent and never answered",
            Ending::OwnMail => "it is the mailbox's own mail",
            Ending::Duplicate => "it is a second copy of an earlier message",
            Ending::Bounce => "it is a bounce, and the send that caused it shows as failed",
            Ending::Trashed => "it is in the trash",
            Ending::Silent => NoAnswer::Silent.meaning(),
            Ending::Rejected => "a person rejected it",
            Ending::Rerouted => "it was replayed to another route",
        }
    }

    fn remedy(&self, _: &str) -> Option<String> {
        (*self == Ending::Trashed).then(|| "restoring it delivers it".to_owned())
    }
}

/// Why new mail has no delivery at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Undelivered {
    NoRoute,
    Unfetchable,
    Private,
}

impl Reason for Undelivered {
    fn code(&self) -> &'static str {
        self.into()
    }

    fn meaning(&self) -> &'static str {
        match self {
            Undelivered::NoRoute => "no route matched it",
            Undelivered::Unfetchable => "the provider lists it, but it cannot be fetched and checked",
            Undelivered::Private => NoAnswer::Private.meaning(),
        }
    }

    fn remedy(&self, id: &str) -> Option<String> {
        Some(match self {
            Undelivered::NoRoute => format!("to forward it, add a route for it, then `restante replay {id}`"),
            Undelivered::Unfetchable => format!("it is tried again by itself; `restante reject {id}` dismisses it"),
            Undelivered::Private => return None,
        })
    }
}
