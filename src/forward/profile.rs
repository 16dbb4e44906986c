//! What kind of Responses endpoint a route has, from its settings and its list of models.

use serde::Deserialize;

use crate::config::{Dialect, ReplyMode, Route};

const HERMES_PORT: u16 = 8642;
const HERMES_MODEL: &str = "hermes-agent";
/// Context bytes for each token of answer: with the default budget, prompt and answer fit 4,096 tokens.
const BYTES_PER_OUTPUT_TOKEN: usize = 5;

#[derive(Clone, Debug)]
pub struct Profile {
    pub model: Option<String>,
    pub dialect: Dialect,
    pub max_output_tokens: Option<u32>,
    /// An agent, whose token counts span many model calls.
    pub is_agent: bool,
    /// Why a person must see each answer.
    pub review: Option<&'static str>,
}

#[derive(Default, Deserialize)]
pub struct Models {
    data: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
    owned_by: Option<String>,
}

impl Profile {
    /// Fails if the route names no model and there is no obvious one.
    pub fn of(route: &Route, models: &Models) -> Result<Profile, String> {
        let model = route.model.clone().map_or_else(|| models.obvious(), |model| Ok(Some(model)))?;
        let is_openclaw =
            model.as_ref().is_some_and(|model| model.starts_with("openclaw") || model.starts_with("agent:"));
        let is_hermes = route.url.port() == Some(HERMES_PORT)
            || model.as_deref() == Some(HERMES_MODEL)
            || models.data.iter().any(|model| model.id == HERMES_MODEL || model.owned_by.as_deref() == Some("hermes"));
        let is_agent = is_openclaw || is_hermes;
        // Bare model servers call a cut-off answer complete, so only a limit that we set shows one.
        let default_limit = u32::try_from(route.context_bytes() / BYTES_PER_OUTPUT_TOKEN).ok().filter(|_| !is_agent);
        Ok(Profile {
            model,
            dialect: route.attachments.unwrap_or(match (is_openclaw, is_hermes) {
                (true, _) => Dialect::Openclaw,
                (_, true) => Dialect::Images,
                _ => Dialect::Text,
            }),
            max_output_tokens: route.max_output_tokens.map(u32::from).or(default_limit),
            is_agent,
            review: match route.reply {
                Some(ReplyMode::Review) => Some("the route's answers are reviewed"),
                None if is_hermes => Some("Hermes can return errors as answers; set `reply = \"auto\"` to trust it"),
                _ => None,
            },
        })
    }
}

impl Models {
    /// `None` if there is no list, as the endpoint may then need no model.
    fn obvious(&self) -> Result<Option<String>, String> {
        let mut ids: Vec<_> =
            self.data.iter().map(|model| model.id.as_str()).filter(|id| !id.contains("embed")).collect();
        if ids.contains(&HERMES_MODEL) {
            ids = vec![HERMES_MODEL];
        }
        // OpenClaw lists two aliases beside its agents.
        let is_alias = |id: &&str| matches!(*id, "openclaw" | "openclaw/default");
        if ids.iter().all(is_alias) {
            ids.truncate(1);
        } else {
            ids.retain(|id| !is_alias(id));
        }
        match ids.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some((*only).to_owned())),
            several => Err(format!(
                "it serves several models; set `model` (or --model) to one of: {}",
                several[..several.len().min(20)].join(", ")
            )),
        }
    }
}
