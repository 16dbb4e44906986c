//! The gateway's state: one account, its mailboxes and their messages, behind one lock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::broadcast;

use super::message::{Direction, Message};
use super::rate::RateLimit;
use super::rest::{Receipt, Target};
use super::socket::Socket;
use super::{Faults, Options, RequestCounts, Sent, secret};

pub type Shared = Arc<Mutex<Gateway>>;

/// A message's place in a listing: when it was stored, then its id.
pub type Position = (Timestamp, String);

const ACCOUNT_KEY_PREFIX: &str = "e2a_acct_";
const AGENT_KEY_PREFIX: &str = "e2a_agt_";

pub struct Gateway {
    pub options: Options,
    pub url: String,
    pub account_key: String,
    /// The mailboxes, by lower-case address.
    pub mailboxes: BTreeMap<String, Mailbox>,
    messages: HashMap<String, Message>,
    pub sent: Vec<Sent>,
    pub sent_watchers: broadcast::Sender<Sent>,
    /// The outcomes of earlier sends, by idempotency key. The whole account shares one set of keys.
    pub receipts: HashMap<String, Receipt>,
    /// The attachment that each download token opens.
    pub downloads: HashMap<String, Target>,
    pub reads: RateLimit,
    pub requests: RequestCounts,
    pub connections: usize,
    pub faults: Faults,
    pub rng: fastrand::Rng,
    clock: Timestamp,
    this: Weak<Mutex<Gateway>>,
    runtime: Handle,
}

pub struct Mailbox {
    pub name: String,
    pub key: String,
    pub created_at: Timestamp,
    pub socket: Socket,
    pub sends: RateLimit,
    /// The conversation id for each `Message-ID`. A reply joins the conversation of the message that it answers.
    pub conversations: HashMap<String, String>,
    pub newest_listed: Option<Timestamp>,
    indexes: [BTreeSet<Position>; Index::ALL.len()],
}

/// One of a mailbox's ordered indexes. They let the common listings avoid scanning messages that do not match.
#[derive(Clone, Copy)]
pub enum Index {
    Live,
    Unread,
    Outbound,
    Trash,
    Held,
}

impl Index {
    const ALL: [Self; 5] = [Self::Live, Self::Unread, Self::Outbound, Self::Trash, Self::Held];

    fn includes(self, message: &Message) -> bool {
        match self {
            Self::Live => message.is_visible() && !message.is_trashed(),
            Self::Unread => Self::Live.includes(message) && message.is_unread(),
            Self::Outbound => Self::Live.includes(message) && message.summary.direction == Direction::Outbound,
            Self::Trash => message.is_visible() && message.is_trashed(),
            Self::Held => message.is_held(),
        }
    }
}

impl Gateway {
    pub fn new(options: Options, url: String) -> Shared {
        Arc::new_cyclic(|this| {
            let mut gateway = Self {
                url,
                account_key: secret(ACCOUNT_KEY_PREFIX),
                mailboxes: BTreeMap::new(),
                messages: HashMap::new(),
                sent: Vec::new(),
                sent_watchers: broadcast::Sender::new(1 << 14),
                receipts: HashMap::new(),
                downloads: HashMap::new(),
                reads: RateLimit::new(options.reads_per_minute, options.rate_window),
                requests: RequestCounts::default(),
                connections: 0,
                faults: Faults::default(),
                rng: fastrand::Rng::with_seed(0),
                clock: Timestamp::UNIX_EPOCH,
                this: this.clone(),
                runtime: Handle::current(),
                options,
            };
            for address in gateway.options.mailboxes.clone() {
                gateway.add_mailbox(&address, String::new());
            }
            Mutex::new(gateway)
        })
    }

    pub fn add_mailbox(&mut self, address: &str, name: String) {
        let mailbox = Mailbox {
            name,
            key: secret(AGENT_KEY_PREFIX),
            created_at: self.now(),
            socket: Socket::default(),
            sends: RateLimit::new(self.options.sends_per_minute, self.options.rate_window),
            conversations: HashMap::new(),
            newest_listed: None,
            indexes: Default::default(),
        };
        self.mailboxes.insert(address.to_lowercase(), mailbox);
    }

    pub fn mailbox(&mut self, address: &str) -> &mut Mailbox {
        self.mailboxes.get_mut(&address.to_lowercase()).unwrap_or_else(|| panic!("no sandbox mailbox {address}"))
    }

    pub fn replace_keys(&mut self) {
        self.account_key = secret(ACCOUNT_KEY_PREFIX);
        for mailbox in self.mailboxes.values_mut() {
            mailbox.key = secret(AGENT_KEY_PREFIX);
        }
    }

    /// The current time in whole microseconds. It never repeats, so mail is listed in the order of its delivery.
    pub fn now(&mut self) -> Timestamp {
        let now = Timestamp::now();
        let now = now - SignedDuration::from_nanos(i64::from(now.subsec_nanosecond() % 1000));
        self.clock = now.max(self.clock + SignedDuration::from_micros(1));
        self.clock
    }

    /// Runs `action` at `time`, if the gateway still exists then.
    pub fn schedule(&self, time: Timestamp, action: impl FnOnce(&mut Self) + Send + 'static) {
        let gateway = self.this.clone();
        self.runtime.spawn(async move {
            tokio::time::sleep(time.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
            if let Some(gateway) = gateway.upgrade() {
                action(&mut gateway.lock());
            }
        });
    }

    pub fn find(&self, id: &str) -> Option<&Message> {
        self.messages.get(id)
    }

    pub fn message(&self, id: &str) -> &Message {
        &self.messages[id]
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.values()
    }

    pub fn positions(&self, mailbox: &str, index: Index) -> &BTreeSet<Position> {
        &self.mailboxes[mailbox].indexes[index as usize]
    }

    /// The messages in one index, oldest first.
    pub fn indexed(&self, mailbox: &str, index: Index) -> impl Iterator<Item = &Message> + use<'_> {
        self.positions(mailbox, index).iter().map(|(_, id)| self.message(id))
    }

    pub fn insert(&mut self, message: Message) {
        let indexes = &mut self.mailbox(&message.mailbox).indexes;
        for index in Index::ALL.into_iter().filter(|index| index.includes(&message)) {
            indexes[index as usize].insert(message.position());
        }
        self.messages.insert(message.summary.id.clone(), message);
    }

    pub fn remove(&mut self, id: &str) -> Message {
        let message = self.messages.remove(id).unwrap_or_else(|| panic!("no sandbox message {id}"));
        let position = message.position();
        for index in &mut self.mailbox(&message.mailbox).indexes {
            index.remove(&position);
        }
        message
    }

    /// Changes a message and updates the indexes. Every change to a message must go through here.
    pub fn edit(&mut self, id: &str, change: impl FnOnce(&mut Message)) -> &Message {
        let mut message = self.remove(id);
        change(&mut message);
        self.insert(message);
        self.message(id)
    }
}
