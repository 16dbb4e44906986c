//! The daemon's status as Prometheus gauges. Any user of this machine can read them, so they hold no mail address.

use std::{
    fmt::{Display, Write},
    sync::Arc,
};

use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use strum::IntoEnumIterator;

use crate::{
    health::Code,
    provider::Link,
    state::send,
    time::{DAY, Time},
    tools::{
        Tools,
        owner::{
            report::Report,
            status::{MailboxStatus, Status},
        },
    },
};

pub async fn serve(State(tools): State<Arc<Tools>>) -> Response {
    match tokio::try_join!(tools.status(), tools.report(Time::now() - DAY)) {
        Ok((status, day)) => ([(CONTENT_TYPE, "text/plain; version=0.0.4")], render(&status, &day)).into_response(),
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the mirror cannot be read\n").into_response(),
    }
}

/// `day` is the report of the last 24 hours.
fn render(status: &Status, day: &Report) -> String {
    let mut text = String::new();
    // Label values need no escaping: they are fixed words or route names, which cannot hold a quote.
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, i64)>| {
        let _ = writeln!(text, "# HELP restante_{name} {help}\n# TYPE restante_{name} gauge");
        text.extend(samples.iter().map(|(labels, value)| format!("restante_{name}{labels} {value}\n")));
    };
    let one = |value: i64| vec![(String::new(), value)];
    let total =
        |of: fn(&MailboxStatus) -> u32| one(status.mailboxes.iter().map(|mailbox| i64::from(of(mailbox))).sum());
    let served = || status.mailboxes.iter().filter(|mailbox| mailbox.account.is_some());

    gauge("healthy", "1 while mail flows everywhere.", one(status.healthy.into()));
    gauge("start_time_seconds", "When the daemon started.", one(status.started_at.timestamp().as_second()));
    let raised = |code| status.conditions.iter().filter(|condition| condition.code == code).count() as i64;
    gauge("conditions", "What is wrong, by code.", by("code", Code::iter().map(|code| (code, raised(code)))));
    let linked = |link| (link, served().filter(|mailbox| mailbox.link == link).count() as i64);
    gauge("mailboxes", "Mailboxes, by link.", by("link", [Link::Live, Link::Polling, Link::Offline].map(linked)));
    let oldest_sync = served().map(|mailbox| mailbox.last_sync.unwrap_or_default()).min().unwrap_or_default();
    gauge(
        "last_sync_time_seconds",
        "The oldest of the mailboxes' last syncs.",
        one(oldest_sync.timestamp().as_second()),
    );
    gauge("messages", "Messages in the mirror.", total(|mailbox| mailbox.messages));
    gauge("unread_messages", "Unread messages.", total(|mailbox| mailbox.backlog.unread));
    gauge(
        "unfetched_messages",
        "Messages whose body is still to be fetched.",
        total(|mailbox| mailbox.backlog.unfetched),
    );
    let deliveries = status.routes.iter().flat_map(|route| {
        [("waiting", route.waiting), ("held", route.held), ("parked", route.parked), ("unanswered", route.unanswered)]
            .map(|(state, count)| (format!("{{route=\"{}\",state=\"{state}\"}}", route.name), count.into()))
    });
    gauge("deliveries", "Open deliveries, by route and state.", deliveries.collect());
    let sends =
        [send::Status::Queued, send::Status::Review, send::Status::Parked, send::Status::Unknown, send::Status::Failed]
            .map(|state| (state, status.outbox.get(&state).copied().unwrap_or(0)));
    gauge("outbox", "Sends that are not over, by state.", by("state", sends));
    gauge("pending", "What waits for a person.", one(status.pending.into()));
    gauge("database_bytes", "The size of the mirror.", one(status.database_bytes as i64));

    let Report { mail, drafts, model, .. } = day;
    gauge("day_mail_received", "Mail that came in the last 24 hours.", one(mail.received.into()));
    let fates = [
        ("answered", mail.answered),
        ("waiting", mail.waiting),
        ("held", mail.held),
        ("unanswered", mail.unanswered),
        ("closed", mail.closed),
        ("automated", mail.automated),
    ];
    gauge("day_mail", "That mail, by what became of it.", by("outcome", fates));
    let fates = [
        ("unchanged", drafts.unchanged),
        ("edited", drafts.edited),
        ("rejected", drafts.rejected),
        ("replaced", drafts.replaced),
        ("undecided", drafts.undecided),
        ("waiting", drafts.waiting),
    ];
    gauge("day_drafts", "Drafts of the last 24 hours, by what became of them.", by("outcome", fates));
    let waits = day
        .time_to_answer
        .iter()
        .flat_map(|it| [("50", it.median_seconds.round() as u32), ("90", it.p90_seconds.round() as u32)]);
    gauge("day_time_to_answer_seconds", "Time to answer in the last 24 hours.", by("percentile", waits));
    gauge("day_model_turns", "Turns of the last 24 hours.", one(model.turns.into()));
    gauge("day_model_seconds", "The time that those turns took.", one(model.seconds.round() as i64));
    let tokens = [("input", model.input_tokens), ("output", model.output_tokens)];
    gauge("day_model_tokens", "The tokens that those turns reported.", by("kind", tokens));
    text
}

/// One sample for each value of a label.
fn by(label: &str, samples: impl IntoIterator<Item = (impl Display, impl Into<i64>)>) -> Vec<(String, i64)> {
    samples.into_iter().map(|(value, count)| (format!("{{{label}=\"{value}\"}}"), count.into())).collect()
}
