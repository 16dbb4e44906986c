//! Measures the release build beside its peers in one run, and prints ratios. `docs/performance.md` has the method.
//!
//! `cargo bench` runs every section; `cargo bench -- search import` runs some.

mod corpus;
mod floor;
mod fronts;
mod imap;
mod listeners;
mod load;
mod measure;
mod mirror;
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../tests/it/imap/rig/mod.rs"]
mod rig;
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tasks;

use corpus::Corpus;

type Section = (&'static str, fn(&Corpus));

const SECTIONS: [Section; 16] = [
    ("idle", listeners::idle),
    ("forward", listeners::forward),
    ("burst", listeners::burst),
    ("backlog", listeners::backlog),
    ("stress", load::under_stress),
    ("writes", load::writes_for_one_mail),
    ("drain", load::draining),
    ("upkeep", load::large_mirror),
    ("imap-sync", imap::first_sync),
    ("imap-new", imap::new_mail),
    ("tasks", tasks::beside_e2a),
    ("mcp", fronts::beside_e2a),
    ("import", mirror::import),
    ("search", mirror::search),
    ("million", mirror::million),
    ("fronts", fronts::every_tool),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [first, endpoint] = &arguments[..]
        && first == floor::ARGUMENT
    {
        return floor::listen(endpoint).unwrap();
    }
    let chosen: Vec<_> = arguments.into_iter().filter(|argument| !argument.starts_with('-')).collect();
    let unknown = chosen.iter().find(|name| SECTIONS.iter().all(|(known, _)| known != name));
    assert!(unknown.is_none(), "the sections are {:?}", SECTIONS.map(|(name, _)| name));

    let corpus = Corpus::load();
    let binary = std::fs::metadata(env!("CARGO_BIN_EXE_restante")).expect("cargo has built the binary");
    println!("binary: {:.1} MB", binary.len() as f64 / 1e6);
    for (name, section) in SECTIONS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|c| c == name)) {
        println!("\n## {name}\n");
        section(&corpus);
    }
}
