//! From the gateway to the agent, beside `e2a listen` and a listener on e2a's Python SDK. All run against the sandbox.

use std::{
    process::Command,
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use restante::sandbox::{Faults, Incoming, Options};
use serde_json::json;

use crate::{
    corpus::Corpus,
    floor,
    measure::{cpu_milliseconds, figure, header, median, megabytes, peer, row},
    support::{MAILBOX, Process, Reaction, World, until},
};

struct Contender {
    name: &'static str,
    /// Takes the endpoint's URL as its last argument.
    command: Vec<String>,
}

struct Listening {
    process: Process,
    world: World,
    posts: mpsc::Receiver<Instant>,
}

fn contenders() -> Vec<Contender> {
    with_header(restante_and_peers())
}

fn with_header(contenders: Vec<Contender>) -> Vec<Contender> {
    header(&[&[""], &contenders.iter().map(|contender| contender.name).collect::<Vec<_>>()[..]].concat());
    contenders
}

fn restante_and_peers() -> Vec<Contender> {
    let ours = Some(vec![env!("CARGO_BIN_EXE_restante").to_owned()]);
    let has_sdk = |python: &Vec<String>| {
        Command::new(&python[0]).args(["-c", "import e2a"]).output().is_ok_and(|ran| ran.status.success())
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/listener.py");
    let found = [
        ("restante", ours, &["run", "--forward"][..]),
        ("e2a listen", peer("BENCH_E2A", "e2a"), &["listen", "--forward"]),
        ("Python SDK", peer("BENCH_PYTHON", "python3").filter(has_sdk), &[script]),
    ];
    let contender = |(name, program, arguments): (_, Option<Vec<String>>, &[&str])| {
        Some(Contender {
            name,
            command: program?.into_iter().chain(arguments.iter().map(|&word| word.into())).collect(),
        })
    };
    found.into_iter().filter_map(contender).collect()
}

impl Contender {
    fn listen(&self, mut world: World) -> Listening {
        let (posted, posts) = mpsc::channel();
        world.agent.script(move |_| {
            let _ = posted.send(Instant::now());
            Reaction::Status(200)
        });
        world.home.env.extend([("E2A_URL".into(), world.sandbox.url()), ("E2A_AGENT_EMAIL".into(), MAILBOX.into())]);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg(format!("{}/hook", world.agent.url)).env_clear().envs(&world.env);
        let process = world.spawn(command);
        until("the socket", || world.sandbox.is_connected(MAILBOX));
        Listening { process, world, posts }
    }

    /// Listening, with one message behind it.
    fn warm(&self, corpus: &Corpus) -> Listening {
        let listening = self.listen(World::new());
        listening.deliver(corpus, 0);
        listening.posts.recv().unwrap();
        listening
    }
}

impl Listening {
    fn deliver(&self, corpus: &Corpus, number: usize) {
        self.world.sandbox.deliver(Incoming::raw(corpus.incoming(number)));
    }
}

fn rows<const N: usize>(names: [(&str, bool); N], results: &[[f64; N]]) {
    for (index, (name, less_is_better)) in names.into_iter().enumerate() {
        row(name, &results.iter().map(|result| result[index]).collect::<Vec<_>>(), less_is_better);
    }
}

pub fn idle(corpus: &Corpus) {
    let span = Duration::from_secs(65);
    let all: Vec<_> = contenders().iter().map(|contender| contender.warm(corpus)).collect();
    sleep(Duration::from_secs(12));
    let before: Vec<_> = all.iter().map(|one| cpu_milliseconds(&one.process)).collect();
    sleep(span);
    let result = |(one, before): (&Listening, f64)| {
        let share = (cpu_milliseconds(&one.process) - before) / span.as_millis() as f64;
        [megabytes(&one.process, "VmRSS"), megabytes(&one.process, "RssAnon"), share * 100.0]
    };
    let names = [("Resident memory, MB", true), ("Private memory, MB", true), ("CPU, % of a core", true)];
    rows(names, &all.iter().zip(before).map(result).collect::<Vec<_>>());
}

pub fn forward(corpus: &Corpus) {
    let (warm_up, measured) = (200, 1000);
    let result = |contender: &Contender| {
        let listening = contender.warm(corpus);
        let trip = |number| {
            // The listener has finished with one message before the next comes.
            sleep(Duration::from_millis(5));
            listening.deliver(corpus, number);
            let announced = Instant::now();
            listening.posts.recv().unwrap().saturating_duration_since(announced).as_secs_f64() * 1e3
        };
        (1..=warm_up).map(trip).for_each(drop);
        let before = cpu_milliseconds(&listening.process);
        let latency = median((1..=measured).map(|number| trip(warm_up + number)).collect());
        [latency, (cpu_milliseconds(&listening.process) - before) / measured as f64]
    };
    let mut contenders = restante_and_peers();
    let this_program = std::env::current_exe().unwrap().display().to_string();
    contenders.push(Contender { name: "fetch, commit, post", command: vec![this_program, floor::ARGUMENT.into()] });
    rows(
        [("Frame to POST, median, ms", true), ("CPU for each message, ms", true)],
        &with_header(contenders).iter().map(result).collect::<Vec<_>>(),
    );
}

pub fn burst(corpus: &Corpus) {
    let result = |contender: &Contender| {
        let listening = contender.warm(corpus);
        listening.world.sandbox.set_faults(Faults { latency: Duration::from_millis(30), ..Faults::default() });
        let (started, before) = (Instant::now(), cpu_milliseconds(&listening.process));
        (1..=200).for_each(|number| listening.deliver(corpus, number));
        let seconds = (listening.posts.iter().nth(199).unwrap() - started).as_secs_f64();
        [200.0 / seconds, (cpu_milliseconds(&listening.process) - before) / 200.0]
    };
    let names = [("Burst of 200, gateway 30 ms away, a second", false), ("CPU for each message of it, ms", true)];
    rows(names, &contenders().iter().map(result).collect::<Vec<_>>());
}

pub fn backlog(corpus: &Corpus) {
    const BUDGET: u32 = 240;
    let start = |contender: &Contender| {
        let world = World::with(Options { reads_per_minute: Some(BUDGET), ..Options::default() });
        for number in 0..390 {
            world.sandbox.deliver(Incoming { read: number < 40, ..Incoming::raw(corpus.incoming(number)) });
        }
        let (started, listening) = (Instant::now(), contender.listen(world));
        let listed = (contender.name == "restante").then(|| {
            let status = || listening.world.owner().call("get_status", json!({}));
            until("every subject", || status()["mailboxes"][0]["messages"] == 390);
            started.elapsed().as_secs_f64()
        });
        (started, listening, listed)
    };
    let all: Vec<_> = contenders().iter().map(start).collect();
    sleep(Duration::from_secs(70));

    let result = |(started, listening, _): &(Instant, Listening, _)| {
        let posts: Vec<_> = listening.posts.try_iter().collect();
        let in_first_minute = posts.iter().filter(|&&at| at - *started < Duration::from_secs(59)).count();
        [posts.len() as f64, 100.0 * in_first_minute as f64 / f64::from(BUDGET)]
    };
    let names = [("Delivered of 350 queued, in 70 s", false), ("First minute's reads spent on them, %", false)];
    rows(names, &all.iter().map(result).collect::<Vec<_>>());
    let (_, ours, listed) = &all[0];
    let throttled = ours.world.sandbox.requests().rate_limited;
    println!("\nrestante listed every subject in {} s, and got {throttled} answers of 429.", figure(listed.unwrap()));
}
