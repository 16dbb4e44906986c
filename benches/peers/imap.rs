//! An IMAP mailbox at Dovecot: the first sync beside mbsync and notmuch, and the delay of new mail.

use std::{
    fs,
    process::Command,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    corpus::{Corpus, RARE_WORD},
    measure::{figure, header, median, megabytes, milliseconds, peer, row, run},
    mirror::Notmuch,
    rig::{BOT, Device, PASSWORD, Post, Relay},
    support::{Home, Reaction},
};

const COUNT: usize = 10_000;
const ROUND_TRIPS: [u64; 2] = [0, 30];

fn device(post: &Post, relay: &Relay) -> Device {
    Device::new(relay.port, &post.smtp, &format!("dns = '{}'", post.dns.address), "reply = 'never'")
}

pub fn first_sync(corpus: &Corpus) {
    let post = Post::new("", "");
    let mut client = post.client();
    for number in 0..COUNT {
        let date = corpus.date(number, COUNT).strftime("\"%d-%b-%Y %T +0000\" ").to_string();
        let mut raw = corpus.message(number, COUNT);
        raw.retain(|&byte| byte != 0);
        client.append("INBOX", &date, &raw);
    }
    header(&["First sync of 10,000, until searchable, s", "restante", "mbsync, then notmuch"]);
    // The first round fills Dovecot's caches, and is not shown.
    for (round, round_trip) in [0].into_iter().chain(ROUND_TRIPS).enumerate() {
        let relay = Relay::to(post.dovecot.port, Duration::from_millis(round_trip));
        let mut ours = device(&post, &relay);
        let mut times = vec![milliseconds(|| ours.start()) / 1e3];
        let found = ours.owner().call("search_messages", json!({"query": RARE_WORD}))["messages"].take();
        assert!(ours.status()["mailboxes"][0]["messages"] == COUNT && found.as_array().unwrap().len() == 2);
        if round > 0 {
            times.extend(mbsync_and_notmuch(relay.port));
            let peak = figure(megabytes(ours.daemon.as_ref().unwrap(), "VmHWM"));
            row(&format!("The server {round_trip} ms away (our peak is {peak} MB)"), &times, true);
        }
    }
}

fn mbsync_and_notmuch(port: u16) -> Option<f64> {
    let (home, mbsync) = (Home::new(), peer("BENCH_MBSYNC", "mbsync")?.remove(0));
    let (maildir, password) = (home.path("mail"), home.write("password", PASSWORD));
    fs::create_dir(&maildir).unwrap();
    let config = format!(
        "IMAPStore far\nHost 127.0.0.1\nPort {port}\nSSLType None\nAuthMechs LOGIN\nUser {BOT}\nPassCmd \"cat {password}\"\n\n\
         MaildirStore near\nInbox {}/inbox\n\nChannel all\nFar :far:\nNear :near:\nCreate Near\nSync Pull\nSyncState *\n",
        maildir.display()
    );
    let (config, notmuch) = (home.write("mbsyncrc", config), Notmuch::over(&maildir, &home.path("notmuch"))?);
    let download = milliseconds(|| run(Command::new(mbsync).args(["-qq", "-c", &config, "all"])));
    assert_eq!(fs::read_dir(maildir.join("inbox/new")).unwrap().count(), COUNT);
    let index = milliseconds(|| run(&mut notmuch.command(&["new"])));
    println!("(mbsync took {} s of that)", figure(download / 1e3));
    Some((download + index) / 1e3)
}

pub fn new_mail(_: &Corpus) {
    header(&["From the server's notice to the agent, ms", "Median", "Slowest of 30"]);
    for round_trip in ROUND_TRIPS {
        let post = Post::new("", "");
        let relay = Relay::to(post.dovecot.port, Duration::from_millis(round_trip));
        let (mut ours, (heard, hearing)) = (device(&post, &relay), mpsc::channel());
        ours.agent.script(move |_| heard.send(Instant::now()).map(|()| Reaction::say("Noted.")).unwrap());
        ours.start();
        let delay = |number| {
            post.ask(&format!("Question {number}"));
            let heard_at = hearing.recv().unwrap();
            (heard_at - relay.take_announcement().unwrap()).as_secs_f64() * 1e3
        };
        let delays: Vec<_> = (0..30).map(delay).collect();
        let slowest = delays.iter().copied().fold(0.0, f64::max);
        println!("| The server {round_trip} ms away | {} | {} |", figure(median(delays)), figure(slowest));
    }
}
