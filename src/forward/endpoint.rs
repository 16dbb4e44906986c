//! Runs one turn at a route's agent or webhook.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{RwLock, Semaphore},
    time::{Instant, timeout},
};
use url::Url;

use super::{
    material,
    prompt::{self, Material, Prompt, Unseen},
    turn::{Turn, is_large},
    vitals::Vitals,
};
use crate::{
    agent::{self, Agent, Budget, Conversation, Failure, File, Output, Overflow, Profile, Unavailable, Webhook},
    attachments::Attachments,
    config::{Format, Places, ReplyMode, Route, Target},
    e2a_format::Received,
    mail::{
        SHOWN_CHARS,
        answer::{self, Answer},
    },
    secrets::Secret,
    state::{delivery::Event, send::Review},
    store::Store,
};

/// How long an agent's profile is cached. Its server may have restarted with another model.
const PROFILE_LIFE: Duration = Duration::from_secs(10);
/// After an overflow, the prompt is cut to this share of what the context holds, which leaves room for the answer.
const SHARE_AFTER_OVERFLOW: f64 = 0.75;

/// A program gets copies of the attachments of so many of a thread's latest messages.
const FOLDERS: usize = 20;

const FILES_REFUSED: &str =
    "\n\nYou cannot see some of the attached images or PDFs. Say so if the answer depends on them.";

/// A command's supervisor keeps the deadline itself, and has this long to report the program's last words.
const COMMAND_GRACE: Duration = Duration::from_secs(10);

/// Building a request takes several times the size of its message, so all routes build large ones one at a time.
static BUILDING_LARGE: Semaphore = Semaphore::const_new(1);

pub type TurnResult = Result<Done, Failure>;

pub enum Done {
    /// A webhook took the message.
    Delivered,
    Answered(Answered),
    /// The owner ended the turn.
    Cancelled,
}

pub struct Answered {
    pub answer: Answer,
    /// Set if all of the route's answers need review, with the reason.
    pub review: Option<&'static str>,
    /// What of the new mail did not fit the agent's context.
    pub unseen: Unseen,
    /// The endpoint refused some of its images or PDFs.
    pub lacked_files: bool,
    /// The agent's output. Its `text` is empty here, because `answer` holds it.
    pub output: Output,
}

pub struct Endpoint {
    pub route: Arc<Route>,
    pub vitals: Vitals,
    store: Store,
    places: Places,
    /// Forgotten whenever the endpoint is down, since it may come back as something else or with another token.
    webhook: Mutex<Option<Arc<Webhook>>>,
    agent: Mutex<Option<Arc<KnownAgent>>>,
    /// Turns normally hold the read lock. A turn that overflowed a context which the server shares between requests
    /// takes the write lock, and runs again alone.
    context_lock: RwLock<()>,
}

struct KnownAgent {
    agent: Arc<dyn Agent>,
    profile: Profile,
    marker_secret: Secret,
    described_at: Instant,
}

impl Endpoint {
    pub fn new(route: Arc<Route>, store: Store, places: Places) -> Endpoint {
        let (webhook, agent, context_lock) = Default::default();
        Endpoint {
            vitals: Vitals::new(route.clone(), store.health().clone()),
            route,
            store,
            places,
            webhook,
            agent,
            context_lock,
        }
    }

    pub async fn run(&self, turn: &Turn) -> TurnResult {
        let work = async {
            match (self.route.target(), self.route.has_agent()) {
                (Target::Url(url), false) => self.post_to_webhook(turn, url).await.map(|()| Done::Delivered),
                _ => self.ask_agent(turn).await.map(Done::Answered),
            }
        };
        let result = turn.cancellation.run_until_cancelled(work).await.unwrap_or(Ok(Done::Cancelled));
        if let Err(Failure::NotStarted(_)) = result {
            (*self.webhook.lock(), *self.agent.lock()) = (None, None);
        }
        result
    }

    async fn post_to_webhook(&self, turn: &Turn, url: &Url) -> Result<(), Failure> {
        let known = self.webhook.lock().clone();
        let webhook = match known {
            Some(webhook) => webhook,
            None => Arc::new(Webhook::open(&self.route, url, &self.places.webhook_secret()).await?),
        };
        *self.webhook.lock() = Some(webhook.clone());
        let (message, format) = (turn.newest().clone(), self.route.format());
        let slot = if is_large(&message) { BUILDING_LARGE.acquire().await.ok() } else { None };
        let body = self.store.read(move |db| {
            let (_slot, mail) = (slot, Received::load(db, &message, SHOWN_CHARS)?);
            Ok(serde_json::to_vec(&if format == Format::Event { mail.event() } else { mail.message() })?)
        });
        let body = body.await.map_err(cannot_build)?;
        self.within_deadline(webhook.post(&turn.request_id(), body)).await
    }

    async fn known_agent(&self) -> Result<Arc<KnownAgent>, Unavailable> {
        let known = self.agent.lock().clone();
        let agent = match known {
            Some(known) if known.described_at.elapsed() < PROFILE_LIFE => return Ok(known),
            Some(known) => known.agent.clone(),
            None => agent::open(&self.route, &self.places).await?.into(),
        };
        let profile = agent.describe().await?;
        let marker_secret = Secret::kept_in(&self.places.marker_secret(), "").map_err(Unavailable::because)?;
        let known = Arc::new(KnownAgent { agent, profile, marker_secret, described_at: Instant::now() });
        *self.agent.lock() = Some(known.clone());
        Ok(known)
    }

    async fn ask_agent(&self, turn: &Turn) -> Result<Answered, Failure> {
        let known = self.known_agent().await?;
        let budget = Budget::of(&self.route, &known.profile)?;
        let slot = if turn.messages.iter().any(is_large) { BUILDING_LARGE.acquire().await.ok() } else { None };
        let attachments = Attachments(self.places.attachments());
        let shown_in =
            known.agent.attachment_folder(&turn.session_key()).map_or_else(|| attachments.clone(), Attachments);
        let gathered = material::gather(&self.store, &attachments, shown_in, turn, &known.profile, budget).await;
        drop(slot);
        let (material, files) = gathered.map_err(cannot_build)?;
        let (output, prompt, lacked_files) = self.converse(&known, turn, &material, files, budget).await?;
        let new_mail: Vec<_> = prompt.new_mail.iter().map(String::as_str).collect();
        Ok(Answered {
            answer: answer::judge(&output.text, &new_mail),
            review: self.review(&known.profile),
            unseen: prompt.unseen,
            lacked_files,
            output: Output { text: String::new(), ..output },
        })
    }

    /// Runs the agent. If the request is refused for its size or its files, retries with less text or fewer files.
    /// Also returns whether files were left out.
    async fn converse(
        &self,
        known: &KnownAgent,
        turn: &Turn,
        material: &Material,
        files: Vec<File>,
        mut budget: Budget,
    ) -> Result<(Output, Prompt, bool), Failure> {
        let (ours, recent) =
            (Attachments(self.places.attachments()), material.with_attachments.iter().rev().take(FOLDERS));
        let attachment_folders: Vec<_> = recent.map(|key| ours.folder(key.0)).collect();
        let (all_files, mut file_sets) = (files.len(), file_sets(files).into_iter());
        let (mut files, mut runs_alone) = (file_sets.next().unwrap_or_default(), false);
        loop {
            let (mut prompt, lacks_files) =
                (prompt::fit(material, budget, &known.marker_secret), files.len() < all_files);
            if let Some(last) = prompt.utterances.last_mut().filter(|_| lacks_files) {
                last.text += FILES_REFUSED;
            }
            let by_default = known.profile.review_by_default.filter(|_| self.route.reply.is_none());
            if let Some(review) = prompt.unseen.doubt().map(Review::doubtful).or(by_default.map(Review::routine)) {
                self.review_tool_replies(turn, review).await?;
            }
            let conversation = Conversation {
                instructions: material.instructions.clone(),
                utterances: prompt.utterances.clone(),
                files: files.clone(),
                attachment_folders: attachment_folders.clone(),
                session: turn.session_key(),
                message_id: turn.newest().summary.id.clone(),
                thread_id: turn.newest().thread.thread_id(),
                max_output_tokens: budget.max_output_tokens,
                request: turn.request_id(),
            };
            let _alone = if runs_alone { Some(self.context_lock.write().await) } else { None };
            let _shared = if runs_alone { None } else { Some(self.context_lock.read().await) };
            let (fits, if_no_smaller) = match self.within_deadline(known.agent.run(&known.profile, &conversation)).await
            {
                Ok(output) => return Ok((output, prompt, lacks_files)),
                // One file that the endpoint cannot read fails the whole request. Its path is still in the text.
                Err(Failure::Refused(cause)) => {
                    files = file_sets.next().ok_or(Failure::Refused(cause))?;
                    continue;
                }
                Err(Failure::Overflow(Overflow::Shared { .. })) if !runs_alone => {
                    runs_alone = true;
                    continue;
                }
                Err(Failure::Overflow(Overflow::Shared { cause })) => (None, Failure::MayHaveStarted(cause)),
                Err(Failure::Overflow(Overflow::TooLong { fits, cause })) => (fits, Failure::Refused(cause)),
                Err(Failure::Overflow(Overflow::NoRoomToAnswer)) => (None, Failure::CutOff),
                Err(failure) => return Err(failure),
            };
            let share = fits.filter(|&fits| fits > 0.0).unwrap_or(1.0).min(1.0) * SHARE_AFTER_OVERFLOW;
            let smaller = budget.with_room((prompt.size.min(budget.room) as f64 * share) as usize);
            if smaller.has_room_for_mail(&self.route) {
                budget = smaller;
            } else {
                // The text is as short as it can be, so only files can have filled the context.
                files = file_sets.next().ok_or(if_no_smaller)?;
            }
        }
    }

    /// Why each of the route's answers is reviewed, if they are.
    fn review(&self, profile: &Profile) -> Option<&'static str> {
        match self.route.reply {
            Some(ReplyMode::Review) => Some("the route's answers are reviewed"),
            Some(_) => None,
            None => profile.review_by_default,
        }
    }

    /// The agent may reply with a tool before its turn ends, so this is recorded before the turn begins.
    async fn review_tool_replies(&self, turn: &Turn, review: Review) -> Result<(), Unavailable> {
        let (route, keys): (_, Vec<_>) =
            (self.route.clone(), turn.messages.iter().map(|message| message.key).collect());
        let write = self.store.write(move |tx| {
            let deliveries = keys
                .into_iter()
                .map(|key| tx.delivery(key, route.name.as_str()))
                .collect::<anyhow::Result<Vec<_>>>()?;
            tx.advance_where_possible(deliveries.into_iter().flatten(), Event::TurnNeedsReview(review))
        });
        write.await.map_err(Unavailable::because)
    }

    async fn within_deadline<T>(&self, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let deadline = self.route.deadline();
        let late = |_| Err(Failure::MayHaveStarted(format!("no answer within {deadline:?}")));
        let grace = if self.route.runs_a_command() { COMMAND_GRACE } else { Duration::ZERO };
        timeout(deadline + grace, request).await.unwrap_or_else(late)
    }
}

/// The sets of files to try, in order: all, then each kind by itself, then none.
fn file_sets(all: Vec<File>) -> Vec<Vec<File>> {
    let (images, pdfs): (Vec<_>, Vec<_>) = all.iter().cloned().partition(File::is_image);
    match (images.is_empty(), pdfs.is_empty()) {
        (true, true) => vec![all],
        (false, false) => vec![all, images, pdfs, Vec::new()],
        _ => vec![all, Vec::new()],
    }
}

fn cannot_build(error: anyhow::Error) -> Failure {
    // A full disk is no fault of the message's, and must not use up its attempts.
    match error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != io::ErrorKind::Other) {
        true => Unavailable::because(error).into(),
        false => Failure::MayHaveStarted(format!("cannot build the request: {error:#}")),
    }
}
