//! Costs that must not grow with a backlog, or wear out a small board.

use std::{thread::sleep, time::Duration};

use restante::sandbox::{Faults, Incoming, Options, Refusal};
use serde_json::json;

use crate::{
    corpus::Corpus,
    measure::{cpu_milliseconds, figure, header, megabytes, megabytes_written, milliseconds},
    mirror::fill,
    support::{MAILBOX, OWNER, Process, STRANGER, World, in_thread, mail, until},
};

pub fn under_stress(_: &Corpus) {
    header(&["", "Cost"]);
    owner_behind_spam();
    outage();
    stopped_agent();
}

fn show(case: &str, value: f64) {
    println!("| {case} | {} |", figure(value));
}

fn daemon(world: &World) -> &Process {
    world.daemon.as_ref().unwrap()
}

/// How much `meter` rises during `work`.
fn rise(world: &World, meter: fn(&Process) -> f64, work: impl FnOnce()) -> f64 {
    let before = meter(daemon(world));
    work();
    meter(daemon(world)) - before
}

fn owner_behind_spam() {
    let mut world = World::with(Options { reads_per_minute: Some(240), ..Options::default() });
    world.configure(&world.route("agent", "/v1/responses", ""));
    world.start();
    (0..1000).for_each(|number| drop(world.sandbox.deliver(mail(STRANGER, &format!("Offer {number}"), "Buy."))));
    sleep(Duration::from_secs(3));
    let time = milliseconds(|| {
        world.sandbox.deliver(mail(OWNER, "Urgent", "Hello."));
        until("the owner's mail", || world.agent.count() == 1);
    });
    show("The owner's mail behind 1,000 spam messages, at 240 reads a minute, ms", time);
}

fn outage() {
    const SECONDS: u64 = 20;
    let world = World::running();
    let refusal = Refusal { status: 503, code: "unavailable".into(), recipient: None };
    world.go_offline();
    let mut agent = world.mcp();
    (0..1000)
        .for_each(|n| drop(agent.call("send_message", json!({"to": OWNER, "subject": format!("{n}"), "text": "x"}))));
    world.sandbox.set_faults(Faults { refuse_sends: Some(refusal), ..Faults::default() });
    world.until_live();
    let before = world.sandbox.requests().sends;
    let cpu = rise(&world, cpu_milliseconds, || sleep(Duration::from_secs(SECONDS)));
    show("1,000 queued sends and a 503 for each, requests in 20 s", (world.sandbox.requests().sends - before) as f64);
    show("The same, % of a core", cpu / 10.0 / SECONDS as f64);
}

fn stopped_agent() {
    let mut world = World::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.configure(&format!("[[forward]]\nname = 'agent'\nurl = 'http://{closed}/v1/responses'"));
    world.start();
    world.receive(mail(OWNER, "Waits", "Hello."));
    sleep(Duration::from_secs(5));
    let written = rise(&world, megabytes_written, || sleep(Duration::from_secs(60)));
    show("A minute with one mail waiting for a stopped agent, kB written", written * 1e3);
}

pub fn writes_for_one_mail(_: &Corpus) {
    header(&["", "Cost"]);
    for (case, settings) in
        [("One small mail", "reply = 'never'"), ("The same with its reply", "[caps]\nsender_per_hour = 999")]
    {
        let world = World::answering(settings);
        let one = |number| {
            world.decide(mail(OWNER, &format!("Number {number}"), "Hello."));
            world.until_idle();
        };
        show(&format!("{case}, kB written"), rise(&world, megabytes_written, || (0..50).for_each(one)) * 1e3 / 50.0);
    }
}

pub fn draining(_: &Corpus) {
    header(&["", "Cost"]);
    type Mail = fn(usize) -> Incoming;
    let cases: [(&str, Mail); 2] = [
        ("to two routes", |number| mail(OWNER, &format!("Number {number}"), "Hello.")),
        ("in one thread", |number| in_thread(OWNER, &[], &format!("Number {number}"))),
    ];
    for (case, mail) in cases {
        for count in [500, 5000] {
            let mut world = World::new();
            let caps = "[caps]\nthread_per_hour = 99999\nsender_per_hour = 99999\nmailbox_per_day = 99999";
            world.configure(&(world.route("one", "/v1/responses", "") + &world.route("two", "/v1/responses", caps)));
            world.start();
            world.ok(&["pause"]);
            (0..count).for_each(|number| drop(world.sandbox.deliver(mail(number))));
            let waiting = |wanted: usize| {
                while world.status()["routes"].as_array().unwrap().iter().any(|route| route["waiting"] != wanted) {
                    sleep(Duration::from_millis(250));
                }
            };
            waiting(count);
            let cpu = rise(&world, cpu_milliseconds, || {
                world.ok(&["resume"]);
                waiting(0);
            });
            show(&format!("A backlog of {count} {case}, ms of CPU for each"), cpu / count as f64);
        }
    }
}

pub fn large_mirror(corpus: &Corpus) {
    const COUNT: usize = 100_000;
    header(&["", "Cost"]);
    let mut world = World::running();
    fill(&world, corpus, COUNT, &[MAILBOX.into()]);
    let size = |world: &World| world.path("restante/mail.db").metadata().unwrap().len() as f64 / 1e6;
    world.stop();
    show("An import of 100,000, MB on disk", size(&world));

    world.start();
    let listing = json!({"name": "list_messages", "arguments": {"read_status": "all", "limit": 100}});
    let mut clients: Vec<_> = (0..10).map(|_| world.mcp()).collect();
    for client in &mut clients {
        let request = |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": listing}).to_string();
        client.write_line(&(100..600).map(request).collect::<Vec<_>>().join("\n"));
    }
    sleep(Duration::from_secs(3));
    drop(clients);
    sleep(Duration::from_secs(2));
    show("Ten clients that send 500 listings and read nothing, peak MB", megabytes(daemon(&world), "VmHWM"));
    show("The same, private MB after they have hung up", megabytes(daemon(&world), "RssAnon"));

    let second = world.owner().call("list_messages", json!({"read_status": "all", "sort": "asc", "limit": 2}));
    let second: restante::time::Time = serde_json::from_value(second["messages"][1]["created_at"].clone()).unwrap();
    let written = rise(&world, megabytes_written, || {
        world.configure(&format!("[retention]\nmax_age = '{}s'", second.age().as_secs() + 60));
        until("retention", || world.log().contains("pruned old mail"));
    });
    show("Retention that removes 1 of 100,000, MB written", written);

    let mut busy = World::running();
    std::thread::scope(|scope| {
        let import = scope.spawn(|| fill(&busy.home, corpus, COUNT, &[MAILBOX.into()]));
        while !import.is_finished() {
            busy.sandbox.deliver(mail(OWNER, "Meanwhile", "Hello."));
            sleep(Duration::from_millis(50));
        }
    });
    busy.stop();
    show("The same import while mail keeps arriving, MB on disk", size(&busy));
}
