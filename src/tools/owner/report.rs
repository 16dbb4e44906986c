//! `get_report`: what came in, what became of it, and what the agents cost.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use jiff::{civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    store::{Db, DraftCounts, Fate, MailFate, ModelUse},
    time::{DAY, Time},
    tools::{Call, Effect, Tool, Tools},
};

const DEFAULT_PERIOD: Duration = DAY.saturating_mul(7);
/// `days` covers at most so many of the period's last days.
const MAX_DAYS: u32 = 366;

pub(super) fn tools() -> Vec<Tool> {
    let report = |call: Call, input: Period| async move {
        call.report(input.since.unwrap_or(call.store.now() - DEFAULT_PERIOD)).await
    };
    let description =
        "Mail in, answered, held and unanswered; what became of drafts; time to answer; model time and tokens.";
    vec![Tool::new("get_report", Effect::Administer, report, description).read_only()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// Default: 7 days ago.
    since: Option<Time>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub since: Time,
    pub mail: MailCounts,
    pub drafts: DraftCounts,
    /// From a message's arrival at the provider until its reply left. `None` if nothing was answered.
    pub time_to_answer: Option<Spread>,
    pub model: ModelUse,
    /// Each day of the period, in this machine's time zone.
    pub days: Vec<Day>,
}

/// `received` is the sum of the others.
#[derive(Default, Serialize, Deserialize)]
pub struct MailCounts {
    pub received: u32,
    pub answered: u32,
    pub waiting: u32,
    pub held: u32,
    pub unanswered: u32,
    pub closed: u32,
    pub automated: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Spread {
    pub median_seconds: f64,
    /// The 90th percentile.
    pub p90_seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Day {
    pub date: Date,
    #[serde(flatten)]
    pub mail: MailCounts,
}

impl Tools {
    pub async fn report(&self, since: Time) -> Result<Report> {
        self.store.read(move |db| report(db, since)).await
    }
}

fn report(db: &Db, since: Time) -> Result<Report> {
    let (fates, zone) = (db.mail_fates(since)?, TimeZone::system());
    let date = |time: Time| zone.to_datetime(time.timestamp()).date();
    let dates = date(since.max(db.now() - DAY * MAX_DAYS)).series(jiff::Span::new().days(1));
    let mut days: BTreeMap<_, _> =
        dates.take_while(|day| *day <= date(db.now())).map(|day| (day, MailCounts::default())).collect();
    let mut mail = MailCounts::default();
    for MailFate { received_at, fate, .. } in &fates {
        mail.add(*fate);
        days.entry(date(*received_at)).and_modify(|day| day.add(*fate));
    }
    let waits = fates.iter().filter_map(|it| it.answered_at?.since(it.received_at));
    Ok(Report {
        since,
        mail,
        drafts: db.draft_counts(since)?,
        time_to_answer: Spread::of(waits.collect()),
        model: db.model_use(since)?,
        days: days.into_iter().map(|(date, mail)| Day { date, mail }).collect(),
    })
}

impl MailCounts {
    fn add(&mut self, fate: Fate) {
        self.received += 1;
        *match fate {
            Fate::Answered => &mut self.answered,
            Fate::Waiting => &mut self.waiting,
            Fate::Held => &mut self.held,
            Fate::Unanswered => &mut self.unanswered,
            Fate::Closed => &mut self.closed,
            Fate::Automated => &mut self.automated,
        } += 1;
    }
}

impl Spread {
    fn of(mut times: Vec<Duration>) -> Option<Spread> {
        times.sort();
        let percentile =
            |percent: usize| Some(times.get((times.len() * percent).div_ceil(100).checked_sub(1)?)?.as_secs_f64());
        Some(Spread { median_seconds: percentile(50)?, p90_seconds: percentile(90)? })
    }
}
