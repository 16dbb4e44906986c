//! Stopwatches, what Linux knows of a process, and the rows that are printed.

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::support::Process;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

/// The median of up to 101 runs, or of as many as fit in a second.
pub fn typical<T>(mut work: impl FnMut(usize) -> T) -> f64 {
    let started = Instant::now();
    let runs = (0..101).take_while(|&run| run < 5 || started.elapsed() < Duration::from_secs(1));
    median(runs.map(|run| milliseconds(|| work(run))).collect())
}

pub fn run(command: &mut Command) {
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{command:?}");
}

/// A peer's command line, from a variable or else from its usual name on the `PATH`.
pub fn peer(variable: &str, usual: &str) -> Option<Vec<String>> {
    let line = std::env::var(variable).unwrap_or(usual.into());
    let mut words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders).map(|folder| folder.join(&words[0])).find(|path| path.is_file());
    if found.is_none() {
        println!("({usual} was not found; set {variable})");
    }
    words[0] = found?.display().to_string();
    Some(words)
}

fn number_in(status: &str, field: &str) -> f64 {
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or("0");
    line.trim_start_matches(':').split_whitespace().next().unwrap().parse().unwrap()
}

/// `VmRSS` is resident, `RssAnon` private and `VmHWM` the peak.
pub fn megabytes(process: &Process, field: &str) -> f64 {
    number_in(&fs::read_to_string(format!("/proc/{}/status", process.0.id())).unwrap(), field) * 1024.0 / 1e6
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_milliseconds(_: &Process) -> f64 {
    panic!("the benchmark needs Linux")
}

/// What a process has had written to disks.
pub fn megabytes_written(process: &Process) -> f64 {
    number_in(&fs::read_to_string(format!("/proc/{}/io", process.0.id())).unwrap(), "write_bytes") / 1e6
}

/// Of all its threads, those that have ended too.
#[cfg(target_os = "linux")]
pub fn cpu_milliseconds(process: &Process) -> f64 {
    let pid = nix::unistd::Pid::from_raw(process.0.id().try_into().unwrap());
    Duration::from(nix::time::clock_getcpuclockid(pid).unwrap().now().unwrap()).as_secs_f64() * 1e3
}

pub fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().max(0.01).log10().floor()).max(0.0);
    format!("{value:.0$}", decimals as usize)
}

/// Our figure first, then each peer's with how many times better ours is.
pub fn row(name: &str, values: &[f64], less_is_better: bool) {
    let ratio = |peer: f64| if less_is_better { peer / values[0] } else { values[0] / peer };
    let peers = values[1..].iter().map(|&peer| format!(" {} ({}×) |", figure(peer), figure(ratio(peer))));
    println!("| {name} | {} |{}", figure(values[0]), peers.collect::<String>());
}
