//! The local time zone, and parsers for the times and durations that flags take.

use std::{env, path::Path, sync::LazyLock};

use anyhow::Result;
use jiff::tz::TimeZone;

use crate::time::{Period, Time};

/// Reads the zone's file directly where it can. `TimeZone::system` first lists every zone on the machine, which takes a
/// fifth of a search's time.
pub static LOCAL_ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
    let zones = env::var_os("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
    let name = env::var("TZ").unwrap_or("/etc/localtime".into());
    let file = std::fs::read(Path::new(&zones).join(name.trim_start_matches(':'))).ok();
    file.and_then(|file| TimeZone::tzif("Local", &file).ok()).unwrap_or_else(TimeZone::system)
});

/// Parses a time: RFC 3339, a local date with an optional time of day, or a duration before now, such as `2h`.
pub fn past(text: &str) -> Result<Time, String> {
    text.parse::<Period>().map(|period| Time::now() - period.0).or_else(|_| instant(text))
}

/// Like `past`, but a duration counts forward from now.
pub fn future(text: &str) -> Result<Time, String> {
    text.parse::<Period>().map(|period| Time::now() + period.0).or_else(|_| instant(text))
}

fn instant(text: &str) -> Result<Time, String> {
    let local = || Some(LOCAL_ZONE.to_timestamp(text.parse().ok()?).ok()?.into());
    text.parse()
        .ok()
        .or_else(local)
        .ok_or_else(|| "expected 2h, 3d, 2027-01-31, \"2027-01-31 09:00\" or RFC 3339".into())
}

/// Parses a number of seconds, or a duration such as `2m`.
pub fn seconds(text: &str) -> Result<f64> {
    let bare = text.parse().ok().filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0);
    bare.map_or_else(|| Ok(text.parse::<Period>()?.0.as_secs_f64()), Ok)
}
