//! Importing and searching, beside notmuch.

use std::{fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    corpus::{Corpus, RARE_WORD, scratch},
    measure::{figure, header, median, megabytes, milliseconds, peer, row, run, typical},
    support::{Home, MAILBOX, Process},
};

const QUERIES: [&str; 9] = [
    RARE_WORD,
    "the",
    "\"mailing list\"",
    "config*",
    "from:yahoo.com money",
    "subject:release",
    "kernel -linux",
    "perl OR python",
    "\"free of charge\"",
];

pub struct Notmuch {
    program: String,
    config: std::path::PathBuf,
}

impl Notmuch {
    pub fn over(maildir: &Path, database: &Path) -> Option<Notmuch> {
        let program = peer("BENCH_NOTMUCH", "notmuch")?.remove(0);
        fs::create_dir_all(database).unwrap();
        let config = database.join("config");
        fs::write(&config, format!("[database]\npath={}\nmail_root={}\n", database.display(), maildir.display()))
            .unwrap();
        Some(Notmuch { program, config })
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).env("NOTMUCH_CONFIG", &self.config).stderr(std::process::Stdio::null());
        command
    }
}

fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_under(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

pub fn import(corpus: &Corpus) {
    for count in sizes([8000, 30_000]) {
        import_of(corpus, count);
    }
}

/// `BENCH_SIZE` replaces a section's own numbers of messages.
fn sizes<const N: usize>(own: [usize; N]) -> Vec<usize> {
    std::env::var("BENCH_SIZE").map_or(own.into(), |size| vec![size.parse().expect("BENCH_SIZE is a number")])
}

fn import_of(corpus: &Corpus, count: usize) {
    let (maildir, bytes) = corpus.maildir(count);
    let home = Home::new();
    let daemon = home.daemon(&[]);
    let rate = |milliseconds: f64| count as f64 * 1e3 / milliseconds;
    let mut rates = vec![rate(milliseconds(|| home.ok(&["import", maildir.to_str().unwrap(), "--mailbox", MAILBOX])))];
    let merging = milliseconds(|| home.ok(&["call", "merge_index"]));
    let peak = megabytes(&daemon, "VmHWM");
    daemon.stop();
    let mut sizes = vec![bytes_under(&home.path("restante")) as f64 / bytes as f64];
    if let Some(notmuch) = Notmuch::over(&maildir, &home.path("notmuch")) {
        rates.push(rate(milliseconds(|| run(&mut notmuch.command(&["new"])))));
        sizes.push(1.0 + bytes_under(&home.path("notmuch")) as f64 / bytes as f64);
    }
    header(&["", "restante", "notmuch"]);
    row(&format!("Import of {count}, messages a second"), &rates, false);
    row("Disk with the mail, ÷ the mail's size", &sizes, true);
    println!("\nThe index was merged {} ms later. The daemon's peak memory was {} MB.", figure(merging), figure(peak));
}

/// Fills the mailboxes in turn, a stretch of mail each, without going through files.
pub fn fill(home: &Home, corpus: &Corpus, count: usize, mailboxes: &[String]) {
    let stretch = (count / mailboxes.len()).min(500);
    std::thread::scope(|scope| {
        for worker in 0..2 {
            scope.spawn(move || {
                let mut owner = home.owner();
                for (index, first) in (0..count).step_by(stretch).enumerate().skip(worker).step_by(2) {
                    let encode = |number| BASE64_STANDARD.encode(corpus.message(number, count));
                    let messages: Vec<_> = (first..count.min(first + stretch)).map(encode).collect();
                    owner.call(
                        "import_messages",
                        json!({"email": mailboxes[index % mailboxes.len()], "messages": messages}),
                    );
                }
            });
        }
    });
    home.ok(&["call", "merge_index"]);
}

fn filled(corpus: &Corpus, count: usize) -> (Process, Home) {
    let home = Home::new();
    let daemon = home.daemon(&[]);
    fill(&home, corpus, count, &[MAILBOX.into()]);
    (daemon, home)
}

pub fn search(corpus: &Corpus) {
    for count in sizes([8000, 100_000]) {
        search_in(corpus, count);
    }
}

fn search_in(corpus: &Corpus, count: usize) {
    let notmuch = Notmuch::over(&corpus.maildir(count).0, &scratch().join(format!("notmuch-{count}")));
    notmuch.iter().for_each(|notmuch| run(&mut notmuch.command(&["new"])));
    let (_daemon, home) = filled(corpus, count);
    let mut mcp = home.mcp();
    header(&[&format!("Newest 20 of {count}, ms"), "notmuch", "restante, command", "restante, socket"]);
    for query in QUERIES {
        // Both programs use the machine's time zone.
        let ours = || milliseconds(|| run(home.command(&["search", query]).env_remove("TZ")));
        let theirs = |notmuch: &Notmuch| milliseconds(|| run(&mut notmuch.command(&["search", "--limit=20", query])));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            (0..21).map(|_| (ours(), notmuch.as_ref().map_or(f64::NAN, theirs))).unzip();
        let (ours, theirs) = (median(ours), median(theirs));
        let socket = typical(|_| mcp.call("search_messages", json!({"query": query})));
        let cell = |time: f64| format!("{} ({}×)", figure(time), figure(theirs / time));
        println!("| `{query}` | {} | {} | {} |", figure(theirs), cell(ours), cell(socket));
    }
}

pub fn million(corpus: &Corpus) {
    let homes = [100_000, 1_000_000].map(|count| filled(corpus, count));
    let searches = QUERIES.map(|query| (format!("`{query}`"), "search_messages", json!({"query": query})));
    let listings = [
        ("list", json!({"read_status": "all"})),
        ("list, unread", json!({})),
        ("list, 2017", json!({"read_status": "all", "until": "2017-06-01T00:00:00Z"})),
        ("list, rare subject", json!({"read_status": "all", "subject_contains": RARE_WORD})),
        ("list, absent sender", json!({"read_status": "all", "from_": "nobody@absent.example"})),
    ];
    let listings = listings.map(|(name, arguments)| (name.to_owned(), "list_messages", arguments));
    header(&["Over the socket, ms", "100,000", "1,000,000", "Growth"]);
    for (name, tool, arguments) in searches.into_iter().chain(listings) {
        let [small, large] = homes.each_ref().map(|(_, home)| {
            let mut mcp = home.mcp();
            typical(|_| mcp.call(tool, arguments.clone()))
        });
        println!("| {name} | {} | {} | {}× |", figure(small), figure(large), figure(large / small));
    }
}
