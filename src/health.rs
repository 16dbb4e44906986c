//! What is wrong right now, as coded conditions with their remedies. Health only reports: no worker acts on it.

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
    SyncFailing,
    SendingBlocked,
    EndpointDown,
    EndpointFailing,
    EndpointHanging,
    RoutePaused,
    RouteUnusable,
    QueueFailing,
    OverMaxSize,
    StorageFailing,
    StorageDamaged,
}

impl Code {
    pub fn remedy(self) -> &'static str {
        match self {
            Code::ConfigInvalid => "Correct the file. The last good config stays in force until then.",
            Code::NoAccount => "Run `restante login`, or try the sandbox with `restante dev`.",
            Code::KeyUnavailable => "Unlock the keychain or run `restante login`. The key is picked up by itself.",
            Code::KeyRejected => {
                "If the key was revoked, run `restante login`. An outage at the provider can look the same."
            }
            Code::MailboxUnchosen => "Run `restante login` and choose, or set `mailboxes` in the config.",
            Code::MailboxNotFound => "Check the account's `mailboxes` or `folder`, and that the key may use it.",
            Code::ProviderUnreachable => {
                "Check the network. Mail can still be read and queued, and restante reconnects by itself."
            }
            Code::SocketReplaced => "Stop the other listener, then restart restante. Until then mail comes by polling.",
            Code::SocketDown => {
                "Check that no proxy or firewall cuts long connections. Until then mail comes by polling."
            }
            Code::SyncFailing => {
                "Some mail may be missing until this clears. It is retried; if it lasts, run `restante doctor`."
            }
            Code::RouteUnusable => "Correct the route. Its mail waits until then.",
            Code::QueueFailing => {
                "Its work is kept and retried. If this lasts, run `restante doctor` and report the message."
            }
            Code::SendingBlocked => "See `restante pending`. Parked sends resume by themselves once this is lifted.",
            Code::EndpointDown => "Start the agent and load its model, or correct the route. Its mail waits for it.",
            Code::EndpointFailing => "Fix the agent. Then `restante replay --parked` retries the mail that failed.",
            Code::EndpointHanging => {
                "Check that the agent is still working. The turn is ended at the route's `deadline`."
            }
            Code::RoutePaused => "`restante resume` lets its mail go on.",
            Code::OverMaxSize => "Deal with the mail that waits, or raise `max_size`. The size is checked hourly.",
            Code::StorageFailing => {
                "Free disk space or repair the folder. Work resumes by itself, and nothing is lost."
            }
            Code::StorageDamaged => {
                "Stop restante, then restore a backup or move mail.db away. New mail waits at the provider."
            }
        }
    }

    /// Whether the condition's subject is a route.
    pub fn is_about_route(self) -> bool {
        use Code::*;
        matches!(self, EndpointDown | EndpointFailing | EndpointHanging | RoutePaused | RouteUnusable)
    }

    /// Whether mail still flows.
    pub fn is_mild(self) -> bool {
        matches!(self, Code::SocketReplaced | Code::SocketDown | Code::OverMaxSize)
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

pub type Conditions = BTreeMap<(Code, String), Condition>;

#[derive(Clone, Default)]
pub struct Health(Arc<watch::Sender<Conditions>>);

impl Health {
    /// Logs only when the condition is new, so that a long outage is one line.
    pub fn raise(&self, code: Code, subject: &str, message: impl Display) {
        self.raise_quoting(code, subject, message, None);
    }

    /// Like `raise`, with another program's own words. Those are shown and never logged, since they may quote mail.
    pub fn raise_quoting(&self, code: Code, subject: &str, cause: impl Display, quote: Option<&str>) {
        let message = quote.map_or_else(|| format!("{cause:#}"), |quote| format!("{cause:#}: {quote}"));
        self.0.send_if_modified(|conditions| {
            let key = (code, subject.to_owned());
            if let Some(known) = conditions.get_mut(&key) {
                known.message = message;
                return false;
            }
            tracing::warn!(%code, on = subject, "{cause:#}. {}", code.remedy());
            let remedy = code.remedy().to_owned();
            conditions.insert(key, Condition { code, subject: subject.into(), message, remedy, since: Time::now() });
            true
        });
    }

    pub fn has(&self, code: Code, subject: &str) -> bool {
        self.0.borrow().keys().any(|(raised, on)| *raised == code && on == subject)
    }

    pub fn clear(&self, code: Code, subject: &str) {
        self.retain(|condition| condition.code != code || condition.subject != subject);
    }

    /// Clears the conditions of an account or mailbox that is no longer served. A route may have the same name.
    pub fn forget(&self, subject: &str) {
        self.retain(|condition| condition.code.is_about_route() || condition.subject != subject);
    }

    pub fn retain(&self, holds: impl Fn(&Condition) -> bool) {
        self.0.send_if_modified(|conditions| {
            let before = conditions.len();
            for ((code, subject), _) in conditions.extract_if(.., |_, condition| !holds(condition)) {
                tracing::info!(%code, on = subject, "cleared");
            }
            conditions.len() < before
        });
    }

    /// The conditions, without those that only follow from another: a socket is down while its mailbox is unreachable.
    pub fn conditions(&self) -> Vec<Condition> {
        let all = self.0.borrow();
        let is_unreachable = |mailbox: &String| {
            let causes = [Code::ProviderUnreachable, Code::KeyRejected, Code::MailboxNotFound];
            causes.into_iter().any(|cause| all.contains_key(&(cause, mailbox.clone())))
        };
        all.values().filter(|it| it.code != Code::SocketDown || !is_unreachable(&it.subject)).cloned().collect()
    }

    pub fn changes(&self) -> watch::Receiver<Conditions> {
        self.0.subscribe()
    }
}
