//! What is wrong right now, as coded conditions with their remedies, and how each mailbox is linked.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::time::Time;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    ConfigInvalid,
    NoAccount,
    KeyUnavailable,
    KeyRejected,
    MailboxUnchosen,
    MailboxNotFound,
    ProviderUnreachable,
    SocketReplaced,
    SocketDown,
    SendingBlocked,
    EndpointDown,
    StorageFailing,
    StorageDamaged,
}

impl Code {
    pub fn remedy(self) -> &'static str {
        match self {
            Code::ConfigInvalid => "Correct the file. The last good config stays in force until then.",
            Code::NoAccount => "Run `restante login`, or try the sandbox with `restante dev`.",
            Code::KeyUnavailable => "Unlock the keychain or run `restante login`. The key is picked up by itself.",
            Code::KeyRejected => "If the key was revoked, run `restante login`. An outage looks the same, and passes.",
            Code::MailboxUnchosen => "Run `restante login` and choose, or set `mailboxes` in the config.",
            Code::MailboxNotFound => "Check the address in `mailboxes`, and that the key may use it.",
            Code::ProviderUnreachable => "Check the network. Mail can be read and queued, and flows again by itself.",
            Code::SocketReplaced => "Stop the other listener, then restart restante. Until then mail comes by polling.",
            Code::SocketDown => "Check that a proxy lets WebSockets through. Until then mail comes by polling.",
            Code::SendingBlocked => "See `restante pending`. Parked sends resume by themselves once this is lifted.",
            Code::EndpointDown => "Start the agent, or correct the route's URL or token. Its mail waits for it.",
            Code::StorageFailing => {
                "Free disk space or repair the folder. Work resumes by itself, and nothing is lost."
            }
            Code::StorageDamaged => {
                "Stop restante, then restore a backup or move mail.db away. New mail waits at the provider."
            }
        }
    }

    /// Whether mail still flows, if more slowly.
    pub fn is_mild(self) -> bool {
        matches!(self, Code::SocketReplaced | Code::SocketDown)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub code: Code,
    /// The account, mailbox, route or file concerned.
    pub subject: String,
    pub message: String,
    pub remedy: String,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Link {
    Live,
    Polling,
    #[default]
    Offline,
}

#[derive(Default)]
pub struct State {
    conditions: BTreeMap<(Code, String), Condition>,
    mailboxes: BTreeMap<String, Reach>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Reach {
    socket: bool,
    listing: bool,
}

#[derive(Clone, Default)]
pub struct Health(Arc<watch::Sender<State>>);

impl Health {
    /// Logs only when the condition is new, so that a long outage is one line.
    pub fn raise(&self, code: Code, subject: &str, message: impl Display) {
        let message = format!("{message:#}");
        self.0.send_if_modified(|state| {
            let key = (code, subject.to_owned());
            if let Some(known) = state.conditions.get_mut(&key) {
                known.message = message;
                return false;
            }
            tracing::warn!(%code, on = subject, "{message}. {}", code.remedy());
            let remedy = code.remedy().to_owned();
            state
                .conditions
                .insert(key, Condition { code, subject: subject.into(), message, remedy, since: Time::now() });
            true
        });
    }

    pub fn clear(&self, code: Code, subject: &str) {
        self.retain(|condition| condition.code != code || condition.subject != subject);
    }

    /// Drops all that is known of an account or mailbox that is no longer served.
    pub fn forget(&self, subject: &str) {
        self.retain(|condition| condition.code == Code::EndpointDown || condition.subject != subject);
        self.reach(subject, |reach| *reach = Reach::default());
    }

    pub fn retain(&self, holds: impl Fn(&Condition) -> bool) {
        self.0.send_if_modified(|state| {
            let cleared = state.conditions.extract_if(.., |_, condition| !holds(condition));
            cleared.inspect(|((code, subject), _)| tracing::info!(%code, on = subject, "cleared")).count() > 0
        });
    }

    pub fn has(&self, code: Code) -> bool {
        self.0.borrow().conditions.keys().any(|(raised, _)| *raised == code)
    }

    /// Causes only: a socket that is down is an echo while the provider cannot be reached at all.
    pub fn conditions(&self) -> Vec<Condition> {
        let state = self.0.borrow();
        let is_echo = |condition: &Condition| {
            condition.code == Code::SocketDown && !state.mailboxes.get(&condition.subject).is_some_and(|r| r.listing)
        };
        state.conditions.values().filter(|condition| !is_echo(condition)).cloned().collect()
    }

    pub fn set_socket(&self, mailbox: &str, open: bool) {
        self.reach(mailbox, |reach| reach.socket = open);
    }

    pub fn set_listing(&self, mailbox: &str, works: bool) {
        self.reach(mailbox, |reach| reach.listing = works);
    }

    fn reach(&self, mailbox: &str, change: impl FnOnce(&mut Reach)) {
        self.0.send_if_modified(|state| {
            let reach = state.mailboxes.entry(mailbox.to_owned()).or_default();
            let before = *reach;
            change(reach);
            *reach != before
        });
    }

    pub fn link(&self, mailbox: &str) -> Link {
        match self.0.borrow().mailboxes.get(mailbox) {
            Some(Reach { listing: true, socket: true }) => Link::Live,
            Some(Reach { listing: true, socket: false }) => Link::Polling,
            _ => Link::Offline,
        }
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.0.subscribe()
    }
}
