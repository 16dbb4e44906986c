//! Asks a model server what it is: which model it serves, and how large that model's context is.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{
    attempt::{Failure, Unavailable},
    http::{Http, Reply},
    profile::{ContextSize, Profile},
};
use crate::config::{Dialect, Format, Route};

const DEADLINE: Duration = Duration::from_secs(5);
/// A model with fewer parameters counts as small. Models of 0.36 and 1.7 billion copy the usual prompt's markers.
const SMALL_MODEL_PARAMETERS: u64 = 2_000_000_000;
const HERMES_PORT: u16 = 8642;
const HERMES_MODEL: &str = "hermes-agent";

#[derive(Deserialize)]
struct ModelList {
    /// Ollama gives `null` while it has no model.
    #[serde(deserialize_with = "Option::deserialize")]
    data: Option<Vec<Model>>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
    owned_by: Option<String>,
    /// vLLM's context.
    max_model_len: Option<u32>,
    /// llama.cpp's facts about the model. Other servers may use the name for anything.
    #[serde(default)]
    meta: Value,
}

pub struct Discovery<'a> {
    pub http: &'a Http,
    pub route: &'a Route,
    /// The URL that ends in `/v1/`.
    pub api: Url,
}

impl Discovery<'_> {
    /// Builds the agent's profile, and fails if a request that it depends on fails. A guessed profile could let an
    /// answer be mailed without review.
    pub async fn profile(&self) -> Result<Profile, Unavailable> {
        let route = self.route;
        let listed = match self.models().await {
            Ok(list) => list.map(|list| list.data.unwrap_or_default()),
            // The model list only decides `model` and `reply`, so it is not needed when the route sets both.
            Err(Failure::MayHaveStarted(_) | Failure::Refused(_)) if route.model.is_some() && route.reply.is_some() => {
                None
            }
            Err(failure) => {
                return Err(unreadable("its list of models (a route with `model` and `reply` needs none)", failure));
            }
        };
        let models = listed.as_deref().unwrap_or_default();
        let model = route.model.clone().map_or_else(|| obvious(models), |model| Ok(Some(model)))?;
        let is_openclaw =
            model.as_ref().is_some_and(|model| model.starts_with("openclaw") || model.starts_with("agent:"));
        let is_hermes = self.api.port() == Some(HERMES_PORT)
            || model.as_deref() == Some(HERMES_MODEL)
            || models.iter().any(|model| model.id == HERMES_MODEL || model.owned_by.as_deref() == Some("hermes"));
        let (dialect, context) = match (is_openclaw, is_hermes) {
            (true, _) => (Dialect::Openclaw, ContextSize::Managed),
            (_, true) => (Dialect::Images, ContextSize::Managed),
            _ if route.format() == Format::Chat => (Dialect::Images, self.context(model.as_deref(), models).await?),
            _ => (Dialect::Text, self.context(model.as_deref(), models).await?),
        };
        let mut dialect = route.attachments.unwrap_or(dialect);
        if dialect != Dialect::Text && self.is_blind_ollama(model.as_deref(), models).await? {
            dialect = Dialect::Text;
        }
        Ok(Profile {
            is_small: context != ContextSize::Managed && chosen(model.as_deref(), models).is_some_and(Model::is_small),
            lacks_a_model: listed.is_some_and(|models| models.iter().all(Model::is_for_embeddings)),
            model,
            dialect,
            context,
            review_by_default: is_hermes
                .then_some("Hermes can return errors as answers; set `reply = \"auto\"` to trust it"),
            needs_identical_repeats: is_hermes,
        })
    }

    /// `None` if the server has no list. One that it refuses to show, or that breaks off, is an error.
    async fn models(&self) -> Result<Option<ModelList>, Failure> {
        let reply = self.http.send(self.http.client.get(self.url("models")).timeout(DEADLINE)).await?;
        match reply.status.as_u16() {
            403 => Err(reply.failure()),
            200..300 if reply.is_broken_json() => Err(Failure::MayHaveStarted("it is not valid JSON".into())),
            _ => read(&reply),
        }
    }

    async fn context(&self, name: Option<&str>, models: &[Model]) -> Result<ContextSize, Unavailable> {
        let model = chosen(name, models);
        let name = name.unwrap_or_default();
        let tokens = match (model.and_then(|it| it.max_model_len), model.and_then(|it| it.owned_by.as_deref())) {
            (Some(tokens), _) => Ok(Some(tokens)),
            (_, Some("llamacpp")) => self.llama_cpp_context(name).await,
            (_, Some("library")) => self.ollama_context(name).await,
            // A server that has not said what it is may answer these questions in any way, so its failures mean
            // nothing.
            _ => {
                let (llama_cpp, ollama, lm_studio) =
                    tokio::join!(self.llama_cpp_context(name), self.ollama_context(name), self.lm_studio_context(name));
                Ok([llama_cpp, ollama, lm_studio].into_iter().flatten().flatten().next())
            }
        };
        let tokens = tokens.map_err(|failure| unreadable("its context size", failure))?;
        Ok(tokens.filter(|&tokens| tokens > 0).map_or(ContextSize::Unknown, ContextSize::Tokens))
    }

    /// The context of one slot. A llama.cpp that routes between several models needs to be told which.
    async fn llama_cpp_context(&self, model: &str) -> Result<Option<u32>, Failure> {
        let request = self.http.client.get(self.url("../props")).query(&[("model", model)]).timeout(DEADLINE);
        let props: Value = self.ask(request).await?.unwrap_or_default();
        Ok(number(&props["default_generation_settings"]["n_ctx"]))
    }

    /// Ollama chooses the context when it loads a model, so a model that is not loaded is loaded first.
    async fn ollama_context(&self, model: &str) -> Result<Option<u32>, Failure> {
        let loaded = async || -> Result<Option<Option<u32>>, Failure> {
            let running: Value = self.get("../api/ps").await?.unwrap_or_default();
            let is_ours = |entry: &&Value| entry["name"].as_str().is_some_and(|name| is_same_model(name, model));
            Ok(running["models"].as_array().map(|all| number(&all.iter().find(is_ours)?["context_length"])))
        };
        match loaded().await? {
            Some(None) if !model.is_empty() => {
                // A request without a prompt only loads the model.
                let load =
                    self.http.client.post(self.url("../api/generate")).json(&json!({"model": model, "stream": false}));
                self.ask::<Value>(load.timeout(self.route.deadline())).await?;
                Ok(loaded().await?.flatten())
            }
            tokens => Ok(tokens.flatten()),
        }
    }

    /// Ollama takes an image for a model without vision, and drops it without a word.
    async fn is_blind_ollama(&self, model: Option<&str>, models: &[Model]) -> Result<bool, Unavailable> {
        if models.iter().all(|model| model.owned_by.as_deref() != Some("library")) {
            return Ok(false);
        }
        let request = self.http.client.post(self.url("../api/show")).json(&json!({"model": model})).timeout(DEADLINE);
        let shown: Option<Value> =
            self.ask(request).await.map_err(|failure| unreadable("what its model takes", failure))?;
        Ok(shown.unwrap_or_default()["capabilities"].as_array().is_some_and(|all| !all.contains(&"vision".into())))
    }

    async fn lm_studio_context(&self, model: &str) -> Result<Option<u32>, Failure> {
        let list: Value = self.get("../api/v0/models").await?.unwrap_or_default();
        let mut entries = list["data"].as_array().into_iter().flatten();
        Ok(entries.find(|entry| entry["id"] == model).and_then(|entry| number(&entry["loaded_context_length"])))
    }

    fn url(&self, path: &str) -> Url {
        self.api.join(path).expect("the paths here are well formed")
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        self.ask(self.http.client.get(self.url(path)).timeout(DEADLINE)).await
    }

    /// Sends a discovery request. `None` if the server clearly does not support it; an error if it might work later.
    async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Option<T>, Failure> {
        read(&self.http.send(request).await?)
    }
}

fn read<T: DeserializeOwned>(reply: &Reply) -> Result<Option<T>, Failure> {
    match reply.status.as_u16() {
        200..300 => reply.json().map_err(Failure::MayHaveStarted),
        401 | 408 | 429 | 500 | 502.. => Err(reply.failure()),
        _ => Ok(None),
    }
}

impl Model {
    fn is_for_embeddings(&self) -> bool {
        self.id.contains("embed")
    }

    fn is_small(&self) -> bool {
        self.meta["n_params"].as_u64().is_some_and(|count| (1..SMALL_MODEL_PARAMETERS).contains(&count))
    }
}

/// The listed model with this name, or else the first: a server with one model takes any name for it.
fn chosen<'a>(name: Option<&str>, models: &'a [Model]) -> Option<&'a Model> {
    models.iter().find(|model| name.is_some_and(|name| is_same_model(&model.id, name))).or(models.first())
}

/// Ollama lets the tag `latest` be left out.
fn is_same_model(listed: &str, wanted: &str) -> bool {
    listed == wanted || listed.strip_suffix(":latest") == Some(wanted)
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn unreadable(what: &str, failure: Failure) -> Unavailable {
    match failure {
        Failure::MayHaveStarted(cause) | Failure::Refused(cause) => {
            Unavailable { quote: Some(cause), ..Unavailable::because(format_args!("cannot read {what}")) }
        }
        Failure::NotStarted(unavailable) => unavailable,
        _ => Unavailable::because(format_args!("cannot read {what}")),
    }
}

/// The one model that can be meant. `None` if none is listed, as the endpoint may then need no name.
fn obvious(models: &[Model]) -> Result<Option<String>, Unavailable> {
    let mut ids: Vec<_> =
        models.iter().filter(|model| !model.is_for_embeddings()).map(|model| model.id.as_str()).collect();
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
        several => Err(Unavailable::because(format_args!(
            "it serves several models; set `model` (or --model) to one of: {}",
            several[..several.len().min(20)].join(", ")
        ))),
    }
}
