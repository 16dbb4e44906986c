//! Gives one turn to an agent, and asks again with less wherever the agent turns the request away for its size.

use std::sync::Arc;

use tokio::{sync::RwLock, time::Instant};

use super::{
    material,
    prompt::{self, Material, Prompt, Unseen},
    request::{cannot_build, within_deadline},
    turn::Turn,
};
use crate::{
    agent::{Agent, Budget, Conversation, Failure, File, Output, Overflow, Profile, Unavailable},
    attachments::Attachments,
    config::ReplyMode,
    mail::answer::{self, Answer},
    secrets::Secret,
    state::{delivery::Event, send::Review},
    store::{Store, slot_if_large},
};

/// After an overflow, the prompt is cut to this share of what the context holds, which leaves room for the answer.
const SHARE_AFTER_OVERFLOW: f64 = 0.75;
/// A program gets copies of the attachments of so many of a thread's latest messages.
const FOLDERS: usize = 20;
const FILES_REFUSED: &str =
    "\n\nYou cannot see some of the attached images or PDFs. Say so if the answer depends on them.";

pub struct KnownAgent {
    pub agent: Arc<dyn Agent>,
    pub profile: Profile,
    pub marker_secret: Secret,
    pub described_at: Instant,
}

pub struct Answered {
    pub answer: Answer,
    /// Set if all of the route's answers need review, with the reason.
    pub review: Option<&'static str>,
    /// What of the new mail did not fit the agent's context.
    pub unseen: Unseen,
    /// The endpoint refused some of its images or PDFs.
    pub lacked_files: bool,
    pub output: Output,
}

pub struct Asking<'a> {
    pub turn: &'a Turn,
    pub known: &'a KnownAgent,
    pub store: &'a Store,
    pub attachments: Attachments,
    /// Turns normally hold the read lock. A turn that overflowed a context which the server shares between requests
    /// takes the write lock, and runs again alone.
    pub context_lock: &'a RwLock<()>,
}

impl Asking<'_> {
    pub async fn run(&self) -> Result<Answered, Failure> {
        let (route, known) = (&self.turn.route, self.known);
        let mut budget = Budget::of(route, &known.profile)?;
        let (material, all_files) = self.gather(budget).await?;
        let (file_count, mut file_sets) = (all_files.len(), file_sets(all_files).into_iter());
        let (mut files, mut runs_alone) = (file_sets.next().unwrap_or_default(), false);
        loop {
            let (prompt, lacks_files) =
                (prompt::fit(&material, budget, &known.marker_secret), files.len() < file_count);
            self.review_tool_replies(prompt.unseen).await?;
            let mut conversation =
                Conversation { files: files.clone(), ..self.conversation(&material, &prompt, budget) };
            if let Some(last) = conversation.utterances.last_mut().filter(|_| lacks_files) {
                last.text += FILES_REFUSED;
            }
            let (fits, if_no_smaller) = match self.ask(&conversation, runs_alone).await {
                Ok(output) => return Ok(self.judge(output, &prompt, lacks_files)),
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
            if smaller.has_room_for_mail(route) {
                budget = smaller;
            } else {
                // The text is as short as it can be, so only files can have filled the context.
                files = file_sets.next().ok_or(if_no_smaller)?;
            }
        }
    }

    async fn gather(&self, budget: Budget) -> Result<(Material, Vec<File>), Failure> {
        let Asking { turn, known, store, attachments, .. } = self;
        let _slot = slot_if_large(&turn.messages).await;
        let shown_in =
            known.agent.attachment_folder(&turn.session_key()).map_or_else(|| attachments.clone(), Attachments);
        material::gather(store, attachments, shown_in, turn, &known.profile, budget).await.map_err(cannot_build)
    }

    fn conversation(&self, material: &Material, prompt: &Prompt, budget: Budget) -> Conversation {
        let with_attachments = material.with_attachments.iter().rev().take(FOLDERS);
        Conversation {
            instructions: material.instructions.clone(),
            utterances: prompt.utterances.clone(),
            files: Vec::new(),
            attachment_folders: with_attachments.map(|key| self.attachments.folder(key.0)).collect(),
            session: self.turn.session_key(),
            message_id: self.turn.newest().summary.id.clone(),
            thread_id: self.turn.newest().thread.thread_id(),
            max_output_tokens: budget.max_output_tokens,
            request: self.turn.request_id(),
            tokens: self.turn.tokens.clone(),
        }
    }

    /// The agent may reply with a tool before its turn ends, so a reason for review that the config does not show is
    /// recorded before the agent is asked.
    async fn review_tool_replies(&self, unseen: Unseen) -> Result<(), Unavailable> {
        let route = self.turn.route.clone();
        let by_default = self.known.profile.review_by_default.filter(|_| route.reply.is_none());
        let Some(review) = unseen.doubt().map(Review::doubtful).or(by_default.map(Review::routine)) else {
            return Ok(());
        };
        let keys = self.turn.ticket().messages;
        let write = self.store.write(move |tx| {
            keys.into_iter().try_for_each(|key| {
                tx.advance_where_possible(
                    tx.delivery(key, route.name.as_str())?,
                    Event::TurnNeedsReview(review.clone()),
                )
            })
        });
        write.await.map_err(Unavailable::because)
    }

    async fn ask(&self, conversation: &Conversation, runs_alone: bool) -> Result<Output, Failure> {
        let _alone = if runs_alone { Some(self.context_lock.write().await) } else { None };
        let _shared = if runs_alone { None } else { Some(self.context_lock.read().await) };
        within_deadline(self.turn, self.known.agent.run(&self.known.profile, conversation)).await
    }

    fn judge(&self, output: Output, prompt: &Prompt, lacked_files: bool) -> Answered {
        let new_mail: Vec<_> = prompt.new_mail.iter().map(String::as_str).collect();
        let review = match self.turn.route.reply {
            Some(ReplyMode::Review) => Some("the route's answers are reviewed"),
            Some(_) => None,
            None => self.known.profile.review_by_default,
        };
        Answered { answer: answer::judge(&output.text, &new_mail), review, unseen: prompt.unseen, lacked_files, output }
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
