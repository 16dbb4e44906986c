//! Wall-clock time, as the mirror stores it and as users write it.

use std::{borrow::Cow, fmt, ops, str::FromStr, time::Duration};

use anyhow::Context;
use jiff::{SpanRelativeTo, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

/// An instant in microseconds, the precision of the providers' own ordering. RFC 3339 on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const EPOCH: Time = Time(0);

    pub fn now() -> Time {
        Timestamp::now().into()
    }

    /// How long after `earlier` this is, or `None` if it is not after it at all.
    pub fn since(self, earlier: Time) -> Option<Duration> {
        u64::try_from(self.0.saturating_sub(earlier.0)).ok().map(Duration::from_micros)
    }

    /// How long ago this was; zero if it is still to come.
    pub fn age(self) -> Duration {
        Time::now().since(self).unwrap_or_default()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }
}

/// Where the store and the workers get the time. Unit tests use one that stands still until they move it.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    #[cfg(test)]
    Manual(std::sync::Arc<parking_lot::Mutex<Time>>),
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Clock::System => Time::now(),
            #[cfg(test)]
            Clock::Manual(time) => *time.lock(),
        }
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_microsecond())
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(micros(duration)))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(micros(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl FromStr for Time {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Time> {
        let timestamp: Timestamp =
            text.trim().parse().context("expected a time with its offset, such as 2027-01-31T09:00:00Z")?;
        Ok(timestamp.into())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// A length of time as people write it: `90s`, `15m`, `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Period> {
        let span = text.trim().parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| Duration::try_from(duration).ok())
            .filter(|duration| !duration.is_zero())
            .map(Period)
            .with_context(|| format!("{text:?} is not a length of time such as \"90s\", \"15m\", \"12h\" or \"7d\""))
    }
}

impl TryFrom<String> for Period {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Period> {
        text.parse()
    }
}
