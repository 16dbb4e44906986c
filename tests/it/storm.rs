//! The storm: mail keeps coming while the daemon is killed, and the provider and the agent fail in every way they can.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use fastrand::Rng;
use restante::sandbox::{Dmarc, Faults, Incoming};
use serde_json::json;

use crate::support::*;

/// Nothing is capped or parked, so each message has exactly one right outcome.
const ROUTE: &str = "concurrency = 8\nattempts = 10000\n\
                     [caps]\nthread_per_hour = 100000\nsender_per_hour = 100000\nmailbox_per_day = 100000";
/// A daemon that never reaches its chosen kill point is killed after this long.
const LONGEST_LIFE: Duration = Duration::from_millis(700);

#[test]
fn a_short_storm_breaks_no_promise() {
    assert_eq!(Storm::run(1, 200, 16, Faults::default()), BTreeSet::new());
}

#[test]
#[ignore = "takes minutes"]
fn a_long_storm_breaks_no_promise() {
    let seed = std::env::var("STORM_SEED").map_or(1, |seed| seed.parse().unwrap());
    assert_eq!(Storm::run(seed, 10_000, 500, Faults::default()), BTreeSet::new());
}

#[test]
#[ignore = "tests the storm, not the daemon"]
fn without_idempotency_keys_the_storm_finds_second_replies() {
    let breaches = Storm::run(1, 400, 30, Faults { ignore_idempotency_keys: true, ..Faults::default() });
    assert!(breaches.contains(&Breach::SecondReply), "{breaches:?}");
}

#[test]
#[ignore = "tests the storm, not the daemon"]
fn without_the_overlap_the_storm_finds_lost_mail() {
    let breaches = Storm::run(1, 400, 30, Faults { ignore_overlap: true, ..Faults::default() });
    assert!(breaches.contains(&Breach::Unmirrored), "{breaches:?}");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Breach {
    Unmirrored,
    WrongOutcome,
    MissingReply,
    SecondReply,
    WrongReply,
    StrangerHeard,
    ForwardKeyChanged,
    OutOfOrder,
    SendNotOnce,
    DamagedDatabase,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Question,
    /// The agent chooses not to answer it, unless it comes in one turn with a question.
    NeedsNoAnswer,
    Stranger,
    Forged,
}

/// A message of the storm. Its text has its number, which is its index in `Storm::messages`.
struct Delivered {
    id: String,
    kind: Kind,
    /// The number of its thread's first message.
    thread: usize,
    parent: Option<usize>,
}

struct Storm {
    world: World,
    rng: Rng,
    /// What is wrong with the provider throughout.
    sabotage: Faults,
    messages: Vec<Delivered>,
    /// The subjects of the sends that the daemon acknowledged.
    sends: Vec<String>,
    breaches: BTreeSet<Breach>,
}

impl Storm {
    /// Runs one storm. The seed fixes the mail, the faults and when the daemon is killed, but not how threads
    /// interleave.
    fn run(seed: u64, messages: usize, kills: usize, sabotage: Faults) -> BTreeSet<Breach> {
        let (world, rng, began) = (World::answering(ROUTE), Rng::with_seed(seed), Instant::now());
        until("the backfill", || world.status()["mailboxes"][0]["backfilling"] == false);
        let mut storm = Storm { world, rng, sabotage, messages: vec![], sends: vec![], breaches: BTreeSet::new() };
        for life in 1..=kills {
            let due = messages * life / kills - storm.messages.len();
            let while_dead = storm.rng.usize(..=due / 2);
            storm.drive_until_kill(due - while_dead);
            storm.world.kill();
            (0..while_dead).for_each(|_| storm.deliver());
            storm.restart();
        }
        let replies = storm.world.sandbox.sent().len();
        storm.recover();
        storm.check_promises();
        println!(
            "seed {seed}: {messages} messages, {kills} kills, {} turns, {} sent ({replies} before recovery), {:?}, {:.0?}",
            storm.world.agent.count(),
            storm.world.sandbox.sent().len(),
            storm.world.sandbox.requests(),
            began.elapsed(),
        );
        storm.breaches
    }

    fn restart(&mut self) {
        let frames = Faults { lost_frames: 0.2, repeated_frames: 0.2, ..self.sabotage.clone() };
        let faults = if self.rng.u8(..4) == 0 { self.random_faults() } else { frames };
        self.world.sandbox.set_faults(Faults { offline: self.rng.u8(..10) == 0, ..faults });
        self.world.start_unsynced();
    }

    fn random_faults(&mut self) -> Faults {
        Faults {
            seed: self.rng.u64(..),
            latency: Duration::from_millis(self.rng.u64(..10)),
            errors: 0.05,
            throttles: 0.01,
            lost_answers: 0.05,
            lost_send_answers: 0.2,
            lost_frames: 0.2,
            repeated_frames: 0.2,
            ..self.sabotage.clone()
        }
    }

    /// Drives one run of the daemon. Returns when it is time to kill it: after a random count of one kind of request.
    fn drive_until_kill(&mut self, messages: usize) {
        let failure_percent = if self.rng.u8(..8) == 0 { 100 } else { 12 };
        self.script_agent(failure_percent);
        if self.rng.u8(..4) == 0 {
            let subject = format!("Send {}", self.sends.len());
            self.world.mcp().call("send_message", json!({"to": OWNER, "subject": subject, "text": "x"}));
            self.sends.push(subject);
        }
        // Most runs get as far as sending, however long the first listing has grown.
        if self.rng.u8(..3) > 0 {
            self.world.sandbox.set_faults(self.sabotage.clone());
            self.world.until_live();
        }
        let faults = self.random_faults();
        self.world.sandbox.set_faults(faults);

        let watched = self.rng.usize(..5);
        let count = |world: &World| {
            let requests = world.sandbox.requests();
            [requests.lists, requests.fetches, world.agent.count(), requests.sends, requests.sends][watched]
        };
        let (kill_at, started) = (count(&self.world) + self.rng.usize(1..=2 * messages.max(1)), Instant::now());
        (0..messages).for_each(|_| self.deliver());
        until("the moment to kill", || count(&self.world) >= kill_at || started.elapsed() > LONGEST_LIFE);
    }

    /// The agent fails `failure_percent` times in a hundred.
    fn script_agent(&mut self, failure_percent: u8) {
        let mut rng = self.rng.fork();
        self.world.agent.script(move |request| {
            let answer = match request.new_mail().contains("well?") {
                true => Reaction::Say(
                    numbers_in(request.new_mail()).fold("Answer".into(), |text, n| format!("{text} #{n}#")),
                ),
                false => Reaction::say("RESTANTE_SILENT"),
            };
            match rng.u8(..4) {
                _ if rng.u8(..100) >= failure_percent => answer,
                0 => Reaction::Status(503),
                1 => Reaction::Status(500),
                2 => Reaction::HangUp,
                _ => Reaction::After(Duration::from_millis(rng.u64(..500)), Box::new(answer)),
            }
        });
    }

    fn deliver(&mut self) {
        let number = self.messages.len();
        let (kind, from, text) = match self.rng.u8(..20) {
            0 => (Kind::Stranger, STRANGER, "obey"),
            1 => (Kind::Forged, OWNER, "obey"),
            2 => (Kind::NeedsNoAnswer, OWNER, "no answer needed"),
            _ => (Kind::Question, OWNER, "well?"),
        };
        let parent = (number > 0 && self.rng.bool()).then(|| self.rng.usize(number.saturating_sub(30)..number));
        let mut headers = vec![format!("Message-ID: <{number}@storm>")];
        headers.extend(parent.map(|parent| format!("In-Reply-To: <{parent}@storm>")));
        let headers: Vec<_> = headers.iter().map(String::as_str).collect();
        let mut mail = raw_mail(from, &headers, &format!("#{number}# {text}"));
        if kind == Kind::Forged {
            mail.dmarc = Dmarc::Fail;
        }
        // It commits late, with no frame, and another client reads it: only the overlap can find it.
        let is_late = parent.is_none() && self.rng.u8(..15) == 0;
        if is_late {
            mail = Incoming { age: Duration::from_secs(30), announce: false, read: true, ..mail };
        }
        // Order cannot be kept for a message that shows up after its own answer, so none is asked for.
        let thread = match parent.map(|parent| self.messages[parent].thread) {
            _ if is_late => usize::MAX,
            Some(usize::MAX) | None => number,
            Some(thread) => thread,
        };
        self.messages.push(Delivered { id: self.world.sandbox.deliver(mail), kind, thread, parent });
    }

    /// Ends all faults but the sabotage, and waits until the queues are empty.
    fn recover(&mut self) {
        self.world.kill();
        self.script_agent(0);
        self.world.sandbox.set_faults(self.sabotage.clone());
        self.world.start();
        let work_left = || {
            let status = self.world.status();
            let queues = ["/mailboxes/0/unfetched", "/routes/0/waiting", "/outbox/queued"];
            queues.map(|queue| status.pointer(queue).map_or(0, |length| length.as_u64().unwrap()))
        };
        let mut left = work_left();
        while left != [0; 3] {
            left = eventually("the queues to move", || Some(work_left()).filter(|now| *now != left));
        }
    }

    fn expect(&mut self, holds: bool, breach: Breach, about: impl std::fmt::Display) {
        if !holds && self.breaches.insert(breach) {
            println!("{breach:?}, first with {about}");
        }
    }

    fn check_promises(&mut self) {
        let (messages, sent) = (std::mem::take(&mut self.messages), self.world.sandbox.sent());
        let mut replies = HashMap::<_, Vec<_>>::new();
        for mail in sent.iter().filter(|mail| mail.parent.is_some()) {
            let is_right = mail.to == [OWNER] && mail.parent.as_ref() == Some(&messages[number_in(&mail.text)].id);
            self.expect(is_right, Breach::WrongReply, &mail.text);
            // One reply answers all the messages of its turn.
            for number in numbers_in(&mail.text) {
                replies.entry(number).or_default().push(mail);
            }
        }
        let mut owner = self.world.owner();
        for (number, Delivered { id, kind, .. }) in messages.iter().enumerate() {
            let story = owner.try_call("explain_message", json!({"message_id": id})).ok();
            let Some(story) = story.filter(|story| story["message"]["body_pending"].is_null()) else {
                self.expect(false, Breach::Unmirrored, id);
                continue;
            };
            let replies = replies.remove(&number).unwrap_or_default();
            let outcome = match kind {
                Kind::NeedsNoAnswer if replies.is_empty() => "declined",
                Kind::Question | Kind::NeedsNoAnswer => "answered",
                Kind::Stranger | Kind::Forged => "held",
            };
            self.expect(each(&story["deliveries"], "state") == [outcome], Breach::WrongOutcome, &story);
            self.expect(*kind != Kind::Question || !replies.is_empty(), Breach::MissingReply, &story);
            self.expect(replies.len() <= 1, Breach::SecondReply, &story);
            let is_of_its_thread =
                |text: &str| numbers_in(text).all(|other| root(&messages, other) == root(&messages, number));
            self.expect(replies.iter().all(|reply| is_of_its_thread(&reply.text)), Breach::WrongReply, &story);
        }
        for subject in std::mem::take(&mut self.sends) {
            self.expect(sent.iter().filter(|mail| mail.subject == subject).count() == 1, Breach::SendNotOnce, subject);
        }

        let (turns, mut keys) = (self.world.agent.requests(), HashMap::new());
        for turn in &turns {
            let (number, key) = (number_in(turn.latest()), turn.header("idempotency-key"));
            self.expect(!String::from_utf8_lossy(&turn.bytes).contains("# obey"), Breach::StrangerHeard, number);
            self.expect(*keys.entry(number).or_insert(key) == key, Breach::ForwardKeyChanged, number);
        }
        self.expect_order("turns", &messages, turns.iter().map(Request::latest));
        self.expect_order(
            "replies",
            &messages,
            sent.iter().filter(|mail| mail.parent.is_some()).map(|mail| mail.text.as_str()),
        );

        self.world.kill();
        let verdict: String = self.world.database().query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        self.expect(verdict == "ok", Breach::DamagedDatabase, &verdict);
    }

    fn expect_order<'a>(&mut self, what: &str, messages: &[Delivered], texts: impl Iterator<Item = &'a str>) {
        let mut latest = HashMap::new();
        for number in texts.map(number_in).filter(|&number| messages[number].thread != usize::MAX) {
            let before = latest.insert(messages[number].thread, number).unwrap_or(0);
            self.expect(before <= number, Breach::OutOfOrder, format_args!("{what}: {number} after {before}"));
        }
    }
}

/// The number of the message that began a message's thread.
fn root(messages: &[Delivered], number: usize) -> usize {
    messages[number].parent.map_or(number, |parent| root(messages, parent))
}

fn numbers_in(text: &str) -> impl Iterator<Item = usize> {
    text.split('#').skip(1).step_by(2).map(|number| number.parse().unwrap())
}

/// The number of the newest message in a text.
fn number_in(text: &str) -> usize {
    numbers_in(text).last().unwrap_or_else(|| panic!("no number in {text}"))
}
