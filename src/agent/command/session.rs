//! What we keep of a coding agent's session, in a small file of its own.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    agent::{
        attempt::Usage,
        conversation::{NO_REPLY, Role, Utterance},
    },
    files,
};

/// Each try hashes the text, and a mail may repeat `NO_REPLY` any number of times.
const MAX_TRIED_ENDS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// The usage that the program reported last.
    pub usage: Option<Usage>,
    /// Of the program's last answer.
    answer_digest: String,
    /// Of the last utterance of its last turn.
    mail_digest: String,
}

impl Session {
    pub fn new(id: String, usage: Option<Usage>, utterances: &[Utterance], answer: &str) -> Session {
        let mail_digest = digest_of(utterances.last().map_or("", |last| &last.text));
        Session { id, usage, answer_digest: digest_of(answer), mail_digest }
    }

    /// The new mail, after the last reply if that is not what the program wrote: the owner may have edited it.
    pub fn unknown_part_of<'a>(&self, utterances: &'a [Utterance]) -> Vec<(Role, &'a str)> {
        let Some((last, earlier)) = utterances.split_last() else { return Vec::new() };
        // If the last turn got no reply, its mail is still at the start of the last utterance.
        let mut ends = last.text.rmatch_indices(NO_REPLY).map(|(at, _)| at).take(MAX_TRIED_ENDS);
        if let Some(end) = ends.find(|&end| digest_of(&last.text[..end]) == self.mail_digest) {
            return vec![(last.role, &last.text[end..])];
        }
        let edited = earlier.last().filter(|reply| digest_of(&reply.text) != self.answer_digest);
        edited.into_iter().chain([last]).map(|it| (it.role, it.text.as_str())).collect()
    }

    /// Reads a saved session. Its id becomes a command-line argument, so an id that looks like a flag is rejected.
    pub fn read(file: &Path) -> Option<Session> {
        let session: Session = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let is_plain = session.id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && session.id.starts_with(char::is_alphanumeric)).then_some(session)
    }

    pub fn write(&self, file: &Path) {
        if let Err(error) =
            serde_json::to_vec(self).map_err(Into::into).and_then(|json| files::write_private(file, &json))
        {
            tracing::warn!("the next turn of a thread will start a new session: {error:#}");
        }
    }

    /// One turn's share of `total`, which counts the whole session. A total that has not grown has started over.
    pub fn share_of(&self, total: Usage) -> Usage {
        let Some(before) = self.usage.filter(|before| before.input_tokens < total.input_tokens) else { return total };
        let output_tokens = total.output_tokens.saturating_sub(before.output_tokens);
        Usage { input_tokens: total.input_tokens - before.input_tokens, output_tokens, total_tokens: 0 }
    }
}

fn digest_of(text: &str) -> String {
    hex::encode(Sha256::digest(text.trim()))
}
