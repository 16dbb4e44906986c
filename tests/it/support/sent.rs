//! The check that a mailbox sent exactly so many messages, including any duplicate that comes late.

use std::time::{Duration, Instant};

use restante::sandbox::{Faults, Sent};
use serde_json::{Value, json};

use super::{OWNER, World, eventually, until};

/// How long to wait for work that is stuck for a reason that `may_send_more` does not know. Several retries fit in it.
const LONGEST_WAIT_FOR_IDLE: Duration = Duration::from_secs(10);

impl World {
    /// Waits until the mailbox has sent `count` messages and the daemon is idle, and fails if it has sent more.
    ///
    /// When the world is dropped, mail that went out after the last call is checked too: none of it may be a duplicate.
    #[track_caller]
    pub fn sent(&self, count: usize) -> Vec<Sent> {
        until(&format!("{count} sent messages"), || self.sandbox.sent().len() >= count);
        let sent = self.sent_when_idle();
        assert!(sent.len() == count, "expected exactly {count} sent messages, and found {:#?}", outline(&sent));
        self.last_sent_count.lock().replace(count);
        sent
    }

    fn sent_when_idle(&self) -> Vec<Sent> {
        let started = Instant::now();
        eventually("the daemon to be idle", || {
            let is_busy = self.try_status().is_some_and(|status| self.may_send_more(&status));
            (!is_busy || started.elapsed() > LONGEST_WAIT_FOR_IDLE).then(|| self.sandbox.sent())
        })
    }

    /// Whether the daemon has work that can end in a send with no further step by the test.
    fn may_send_more(&self, status: &Value) -> bool {
        let list = |name: &str| status[name].as_array().unwrap().iter();
        let is_webhook = |route: &Value| route["format"] == "message" || route["format"] == "event";
        let is_answering = |route: &Value| !is_webhook(route) && route["paused"] == false;
        let has_sends = !status["outbox"]["queued"].is_null();
        let has_fetches = list("mailboxes").any(|mailbox| mailbox["unfetched"] != 0);
        let has_turns = list("routes").any(|route| is_answering(route) && route["waiting"] != 0);
        !self.sandbox.faults().offline && (has_sends || has_fetches || (has_turns && !self.agent.is_holding()))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Some(count) = *self.last_sent_count.lock()
            && !std::thread::panicking()
        {
            let sent = self.sent_when_idle();
            for (index, late) in sent.iter().enumerate().skip(count) {
                let is_duplicate = sent[..index].iter().any(|earlier| repeats(late, earlier));
                assert!(!is_duplicate, "a duplicate went out after the last `sent({count})`: {:#?}", outline(&sent));
            }
        }
    }
}

/// Whether `late` is a second reply to the same message, or a second copy of the same new mail.
fn repeats(late: &Sent, earlier: &Sent) -> bool {
    let is_copy = (&late.to, &late.subject, &late.text) == (&earlier.to, &earlier.subject, &earlier.text);
    late.parent == earlier.parent && (late.parent.is_some() || is_copy)
}

fn outline(sent: &[Sent]) -> Vec<String> {
    sent.iter().map(|mail| format!("to {:?}, {:?}: {:.60}", mail.to, mail.subject, mail.text)).collect()
}

fn send_one(world: &World) {
    world.mcp().call("send_message", json!({"to": OWNER, "subject": "Hi", "text": "x"}));
}

#[test]
#[should_panic(expected = "expected exactly 1 sent")]
fn a_duplicate_from_a_later_retry_fails_the_count() {
    let world = World::running();
    let forgetful = Faults { ignore_idempotency_keys: true, ..Faults::default() };
    world.sandbox.set_faults(Faults { lost_send_answers: 1.0, ..forgetful.clone() });
    send_one(&world);
    until("the first attempt", || !world.sandbox.sent().is_empty());
    world.sandbox.set_faults(forgetful);
    world.sent(1);
}

#[test]
#[should_panic(expected = "a duplicate went out after the last `sent(1)`")]
fn a_duplicate_after_the_last_count_fails_the_test() {
    let world = World::running();
    send_one(&world);
    world.sent(1);
    send_one(&world);
}

#[test]
fn the_count_does_not_wait_for_a_daemon_that_is_offline_or_dead() {
    let mut world = World::running();
    send_one(&world);
    world.sent(1);
    world.go_offline();
    send_one(&world);
    assert!(!world.may_send_more(&world.status()));
    world.sent(1);
    world.kill();
    assert!(world.try_status().is_none());
    world.sent(1);
}
