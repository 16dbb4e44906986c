//! Parsers for the times and durations that flags take.

use anyhow::Result;

use crate::time::{Period, Time};

/// Parses a time: RFC 3339, a local date with an optional time of day, or a duration before now, such as `2h`.
pub fn past(text: &str) -> Result<Time, String> {
    text.parse::<Period>().map(|period| Time::now() - period.0).or_else(|_| instant(text))
}

/// Like `past`, but a duration counts forward from now.
pub fn future(text: &str) -> Result<Time, String> {
    text.parse::<Period>().map(|period| Time::now() + period.0).or_else(|_| instant(text))
}

fn instant(text: &str) -> Result<Time, String> {
    let local = || Some(jiff::tz::TimeZone::system().to_timestamp(text.parse().ok()?).ok()?.into());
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
