//! `wait_for_message`. Its cursor is a place in the order of arrival, so two calls leave no gap.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use super::{
    listing::parse_query,
    watch::{Found, Match, Watch},
};
use crate::{
    mail::{
        Address, Summary,
        query::{Clause, Term},
    },
    state::{delivery::Event, reasons::Ending},
    store::{Db, Delivery, Offer, Topic},
    time::{HOUR, Time},
    tools::{
        Call, Effect, Tool, ToolError,
        brief::Brief,
        view::{self, Shown},
    },
};

pub const NAME: &str = "wait_for_message";
/// Under the 60 s after which many hosts give up on a call.
const DEFAULT_SECONDS: f64 = 45.0;
const MAX_SECONDS: f64 = 3600.0;
/// Unread mail this recent counts as having come just before the call.
const JUST_BEFORE: Duration = Duration::from_mins(10);
/// A wait looks for new mail this long before it repeats an offer: a message that an earlier wait returned and the
/// client has not confirmed. The shortest time-out of any known host is 5 s.
const BEFORE_REPEATING: Duration = Duration::from_secs(2);
/// Ends a cursor that came with a message. A client that passes such a cursor has got that message.
const WITH_MAIL: char = 'm';
const MAX_WAITERS: usize = 200;

static WAITERS: Semaphore = Semaphore::const_new(MAX_WAITERS);

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            NAME,
            Effect::Read,
            wait,
            "Wait for matching mail, such as a sign-in code or an answer, and return it as it lands, marked read. \
             Unread mail of the last 10 minutes counts, oldest first; `newer` lists later matches, the freshest \
             last. `status` is received, timeout, send_failed, or repeated: an earlier wait returned this mail too, \
             so do not use its code twice. Pass `cursor` to the next wait, so that nothing is missed or repeated.",
        )
        .showing_mail()
        .returning::<Waited>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// As in search_messages.
    query: Option<String>,
    /// The id of mail that you sent: wait for its answer, or its bounce.
    in_reply_to: Option<String>,
    /// Count unread mail that arrived from this time on.
    since: Option<Time>,
    /// Default 45.
    timeout_seconds: Option<f64>,
    cursor: Option<String>,
    email: Option<Address>,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitStatus {
    Received,
    /// Nothing new came. An earlier wait returned `message`, and its result may not have arrived.
    Repeated,
    Timeout,
    /// `message` is then the send.
    SendFailed,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Waited {
    pub status: WaitStatus,
    pub message: Option<Shown>,
    /// Later mail that matches too.
    pub newer: Option<Vec<Brief>>,
    /// The message is taken for the answer only because of its sender and subject.
    pub guessed: Option<bool>,
    /// Set with the status `repeated`.
    pub returned_before: Option<bool>,
    pub note: Option<String>,
    pub cursor: String,
}

impl Waited {
    fn new(status: WaitStatus, message: Option<Shown>, watch: &Watch) -> Waited {
        let cursor = view::cursor(watch.after.0);
        Waited { status, message, newer: None, guessed: None, returned_before: None, note: None, cursor }
    }
}

async fn wait(call: Call, input: Wait) -> Result<Waited> {
    let seconds = input.timeout_seconds.unwrap_or(DEFAULT_SECONDS);
    if !(0.0..=MAX_SECONDS).contains(&seconds) {
        bail!(ToolError::invalid(format!("`timeout_seconds` is 0 to {MAX_SECONDS}")));
    }
    let busy = |_| ToolError::new("too_many_waiters", format!("{MAX_WAITERS} calls are waiting already")).retryable();
    let _slot = WAITERS.try_acquire().map_err(busy)?;
    let _waiting = call.directory.wait(input.in_reply_to.is_some());
    let (consumes, mut watch) = (!input.peek && !call.grant.read_only, new_watch(&call, &input)?);
    if input.cursor.is_some_and(|cursor| cursor.ends_with(WITH_MAIL)) {
        call.confirm_offers(|offer| offer.arrival == watch.start).await;
    }

    let (mut news, began_at) = (call.store.watch(Topic::Mail), call.store.now());
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    let repeats_from = deadline.min(Instant::now() + BEFORE_REPEATING);
    let (has_text, mut has_waited, mut awaited) = (watch.wanted.iter().any(Clause::has_text), false, None);
    loop {
        let now = Instant::now();
        let store = call.store.clone();
        let look = move |db: &Db| {
            let offers = || {
                let mut offers = store.waits().maybe_lost(db.now());
                offers.retain(|offer| now >= repeats_from || offer.at >= began_at);
                offers
            };
            Ok((watch.look(db, offers)?, watch))
        };
        let found;
        (found, watch) = call.store.search(has_text, look).await?;
        let failed = |send| Waited::new(WaitStatus::SendFailed, Some(send), &watch);
        let note = match found {
            Found::Mail(found) => {
                return call.offer_match(*found, &watch, Progress { began_at, consumes, has_waited }).await;
            }
            Found::Unsent(send, mailbox) => {
                return call.read(move |call, db| Shown::unsent(db, &send, mailbox, call.excerpt())).await.map(failed);
            }
            Found::Undelivered(sent) => {
                return call.read(move |call, db| call.show(db, *sent, call.excerpt())).await.map(failed);
            }
            Found::NotYetSent(send) => {
                Some(delay_note(&send, call.store.now()).unwrap_or("Your mail has not gone out yet."))
            }
            Found::Nothing { sent: None } => None,
            Found::Nothing { sent: Some(sent) } => {
                if consumes && awaited.is_none() {
                    awaited = Some(call.store.waits().await_answer(sent.key));
                }
                delay_note(&sent.summary, call.store.now())
            }
        };
        if now >= deadline {
            return Ok(Waited { note: note.map(str::to_owned), ..Waited::new(WaitStatus::Timeout, None, &watch) });
        }
        tokio::select! {
            biased;
            // Mail must not be marked read for a caller who has disconnected.
            () = call.gone.cancelled() => return Ok(Waited::new(WaitStatus::Timeout, None, &watch)),
            () = sleep_until(if now < repeats_from { repeats_from } else { deadline }) => {}
            _ = news.changed() => {}
        }
        has_waited = true;
    }
}

/// Says why no answer to `send` can have come yet, if it is held or scheduled.
fn delay_note(send: &Summary, now: Time) -> Option<&'static str> {
    if send.is_in_review() {
        return Some("Your mail has not gone out: it is held until the owner approves it.");
    }
    send.sending.is_scheduled_after(now).then_some("Your mail has not gone out: it is scheduled for later.")
}

fn new_watch(call: &Call, input: &Wait) -> Result<Watch> {
    let from = |time: Time| Clause::Term(Term::After(time.timestamp()));
    let mut wanted = input.query.as_deref().map(parse_query).transpose()?.unwrap_or_default().all;
    wanted.extend(input.since.map(from));
    let mut wanted_if_earlier = vec![Clause::Term(Term::Unread)];
    let cursor = view::read_cursor(input.cursor.as_deref().map(|cursor| cursor.trim_end_matches(WITH_MAIL)))?;
    let in_reply_to = input.in_reply_to.clone().filter(|id| !id.is_empty());
    let start = match (cursor, input.since) {
        (Some(cursor), _) => Time(cursor),
        // Arrival is by our clock, and `since` by the provider's.
        (None, Some(since)) => (since - HOUR).max(Time::EPOCH),
        (None, None) if in_reply_to.is_some() => Time::EPOCH,
        (None, None) => {
            wanted_if_earlier.push(from(Time::now() - JUST_BEFORE));
            Time::now() - JUST_BEFORE
        }
    };
    Ok(Watch { scope: call.scope(input.email.clone())?, wanted, wanted_if_earlier, in_reply_to, start, after: start })
}

/// The state of a wait at the moment when it finds its match.
struct Progress {
    began_at: Time,
    /// The wait may mark mail read, and keep an awaited answer from being forwarded to the routes.
    consumes: bool,
    /// The match arrived after the wait's first query.
    has_waited: bool,
}

impl Call {
    /// Makes the result for a match, and records it as an offer until the client confirms it.
    async fn offer_match(&self, found: Match, watch: &Watch, progress: Progress) -> Result<Waited> {
        let Progress { began_at, consumes, has_waited } = progress;
        let Match { message, is_guess, earlier_offer, newer } = found;
        // Mail that another wait took during this one is new to this caller, who may have given up as well.
        let is_repeat = earlier_offer.is_some_and(|offer| offer.at < began_at);
        let may_be_lost = if earlier_offer.is_some() { !is_repeat } else { has_waited };
        let (key, is_answer) = (message.key, watch.in_reply_to.is_some());
        let mut shown = self.read(move |call, db| call.show(db, message, call.excerpt())).await?;
        if consumes {
            let (at, is_to_owner) = (self.store.now(), self.grant.owner);
            self.store.waits().offer(Offer {
                message: key,
                arrival: watch.after,
                at,
                is_to_owner,
                is_answer,
                may_be_lost,
            });
            self.mark_read(shown.unread_status().map(|status| (key, status))).await;
        }
        let notes = [
            (
                is_repeat,
                "This is not new mail: an earlier wait returned it. Use it only if you never got that result. \
                 Otherwise wait again with `cursor`.",
            ),
            (is_guess, "Only its sender and subject suggest that it is the answer."),
            (!newer.is_empty(), "Later mail matches too; see `newer`."),
            (is_answer && consumes, "To confirm that you have it, reply to it or pass its id to mark_message."),
        ];
        let note = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect::<Vec<_>>().join(" ");
        let newer: Vec<_> = newer.into_iter().map(|it| self.noted(it.key, Brief::with_snippet(it))).collect();
        let status = if is_repeat { WaitStatus::Repeated } else { WaitStatus::Received };
        let mut waited = Waited::new(status, Some(shown), watch);
        waited.cursor.push(WITH_MAIL);
        Ok(Waited {
            newer: Some(newer).filter(|newer| !newer.is_empty()),
            guessed: is_guess.then_some(true),
            returned_before: is_repeat.then_some(true),
            note: Some(note).filter(|note| !note.is_empty()),
            ..waited
        })
    }

    /// Notes that the client has these offered messages. Those that answer its own mail then get no turn on a route.
    pub(in crate::tools) async fn confirm_offers(&self, has_got: impl Fn(&Offer) -> bool) {
        let is_confirmed = |it: &Offer| !self.grant.read_only && it.is_to_owner == self.grant.owner && has_got(it);
        for offer in self.store.waits().take_offers(is_confirmed).into_iter().filter(|offer| offer.is_answer) {
            let close = self.store.write(move |tx| {
                let deliveries = tx.deliveries(offer.message)?.into_iter().filter(Delivery::may_answer);
                tx.advance_where_possible(deliveries, Event::Skip(Ending::Awaited))
            });
            // If this fails, the route gets the mail, which loses nothing.
            let _ = close.await;
        }
    }
}
