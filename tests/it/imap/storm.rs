//! The storm at Dovecot: kills, cut connections, lost SMTP answers, moves and renumbering, while mail keeps coming.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::json;

use super::rig::*;
use crate::support::*;

const ROUTE: &str = "concurrency = 8\nattempts = 10000\n[caps]\nsender_per_hour = 100000\nmailbox_per_day = 100000";
/// A daemon that never reaches its chosen kill point is killed after this long.
const LONGEST_LIFE: Duration = Duration::from_millis(1500);

#[test]
#[ignore = "needs Dovecot"]
fn no_reply_is_doubled_and_each_message_is_answered_or_pending() {
    let setting = |name, default| std::env::var(name).map_or(default, |value: String| value.parse().unwrap());
    let (seed, lives) = (setting("STORM_SEED", 1), setting("STORM_KILLS", 30));
    let (mut rng, mut post) = (Rng::with_seed(seed), Post::new("", ""));
    let relay = Relay::to(post.dovecot.port, Duration::ZERO);
    post.device = Device::new(relay.port, &post.smtp, &format!("dns = '{}'", post.dns.address), ROUTE);
    post.device.start();
    let commands = Arc::new(AtomicUsize::new(0));
    fail_now_and_then(&post, rng.fork(), commands.clone());

    let mut is_genuine = Vec::new();
    for life in 0..lives {
        let (kill_at, started) = (commands.load(Relaxed) + rng.usize(1..60), Instant::now());
        for _ in 0..6 {
            let subject = format!("Question {}", is_genuine.len());
            is_genuine.push(rng.u8(..10) > 0);
            let raw = if is_genuine[is_genuine.len() - 1] {
                post.signed(&subject, &[])
            } else {
                letter(OWNER, &subject, &[])
            };
            let mut client = post.client();
            client.append("INBOX", if rng.bool() { "(\\Seen) " } else { "" }, &raw);
            match rng.u8(..12) {
                0 => relay.cut(),
                1 => client.apply("INBOX", &subject, "MOVE", "Archive"),
                _ => {}
            }
        }
        until("the moment to kill", || commands.load(Relaxed) >= kill_at || started.elapsed() > LONGEST_LIFE);
        post.device.kill();
        if life % 7 == 6 {
            relay.cut();
            post.dovecot.renumber_inbox();
        }
        post.device.daemon = Some(post.daemon(&[]));
    }

    post.smtp.accept_all();
    post.device.restart();
    let ids: Vec<_> = (0..is_genuine.len()).map(|number| post.id(&format!("Question {number}"))).collect();
    let outcomes: Vec<_> = ids.iter().map(|id| post.outcome(id)).collect();
    post.until_idle();
    let mut replies = HashMap::<_, usize>::new();
    for mail in post.smtp.taken() {
        *replies.entry(mail.header("Subject")).or_default() += 1;
    }
    let pending = post.owner().call("list_pending", json!({"limit": 1000})).to_string();
    let mut unknown = 0;
    for (number, (id, outcome)) in ids.iter().zip(outcomes).enumerate() {
        let (story, count) = (post.why(id), replies.remove(&format!("Re: Question {number}")).unwrap_or(0));
        match outcome.as_str() {
            "held/unverified" => assert!(!is_genuine[number] && count == 0, "{story}"),
            "answered" => assert!(is_genuine[number] && count == 1, "{count} replies: {story}"),
            _ => {
                let send = &story["sends"][0];
                assert!(
                    count <= 1 && send["state"] == "unknown" && pending.contains(send["id"].as_str().unwrap()),
                    "{count} replies: {story}"
                );
                unknown += 1;
            }
        }
    }
    let answered = is_genuine.iter().filter(|&&is_genuine| is_genuine).count() - unknown;
    assert_eq!(post.client().count("Sent", "ALL"), answered);
    assert!(unknown > 0 && answered > unknown, "the storm is too weak or too strong: {answered} and {unknown}");
    println!("seed {seed}: {} messages, {lives} kills, {answered} answered, {unknown} of unknown outcome", ids.len());
}

/// The SMTP server fails at every step, and files a copy of some mail itself. `commands` counts what it hears.
fn fail_now_and_then(post: &Post, mut rng: Rng, commands: Arc<AtomicUsize>) {
    let port = post.dovecot.port;
    post.smtp.script(move |command, mail| {
        commands.fetch_add(1, Relaxed);
        match (command, rng.u8(..40)) {
            (_, 0) => Step::HangUp,
            (_, 1) => Step::Answer("451 4.3.0 not now"),
            (".", 2..5) => Step::TakeAndHangUp,
            (".", 5..8) => {
                Client::connect(port).append("Sent", "", &mail.raw);
                Step::TakeAndHangUp
            }
            _ => Step::Accept,
        }
    });
}
