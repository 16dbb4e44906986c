//! Parses query strings, JSON bodies and cursors, and refuses bad ones with e2a's errors.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use base64::prelude::*;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Json;
use crate::sandbox::error::{Error, Result, require};

const MAX_PAGE: usize = 100;

/// A query string. Unknown parameters are ignored, and an empty one counts as absent.
pub struct Params(HashMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(params) =
            Query::try_from_uri(&parts.uri).map_err(|error| Error::schema("query", error.body_text()))?;
        Ok(Self(params))
    }
}

impl Params {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| *word == text).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            Error::schema(&format!("query.{name}"), format!("expected one of: {}", words.join(", ")))
        })?;
        Ok(Some(chosen.1))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.choice(name, &[("true", true), ("false", false)])?.unwrap_or_default())
    }

    pub fn limit(&self) -> Result<usize> {
        let limit = self.text("limit").map_or(Some(MAX_PAGE), |text| text.parse().ok());
        let limit = limit.filter(|limit| (1..=MAX_PAGE).contains(limit));
        limit.ok_or_else(|| Error::schema("query.limit", format!("expected a number from 1 to {MAX_PAGE}")))
    }

    /// Parses `since`, which is inclusive, and `until`, which is exclusive.
    pub fn period(&self) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let time = |name| {
            let time = self.text(name).map(str::parse::<Timestamp>).transpose();
            time.map_err(|_| bad_filter(&format!("{name} is not an RFC 3339 time")))
        };
        match (time("since")?, time("until")?) {
            (Some(since), Some(until)) if since >= until => Err(bad_filter("since is not before until")),
            period => Ok(period),
        }
    }

    /// Decodes the position at which the page starts. A cursor is valid only with the `filters` that it was made for.
    pub fn cursor<T: DeserializeOwned>(&self, filters: &impl Serialize) -> Result<Option<T>> {
        let Some(cursor) = self.text("cursor") else { return Ok(None) };
        let refusal = |problem| Error::new(400, "invalid_cursor", problem);
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let (place, made_for): (T, serde_json::Value) = decoded.ok_or_else(|| refusal("not a cursor"))?;
        require(made_for == json!(filters), || refusal("the cursor belongs to other filters"))?;
        Ok(Some(place))
    }

    /// One page of a list that is small enough to build whole.
    pub fn page<T: Serialize>(&self, items: &[T]) -> Result<Json> {
        let filters = (self.text("since"), self.text("until"));
        let start = self.cursor(&filters)?.unwrap_or(0).min(items.len());
        let end = items.len().min(start + self.limit()?);
        let next_cursor = (end < items.len()).then(|| cursor(&end, &filters));
        Ok(json!({ "items": items[start..end], "next_cursor": next_cursor }).into())
    }
}

pub fn cursor(place: &impl Serialize, filters: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json!([place, filters]).to_string())
}

pub fn bad_filter(problem: &str) -> Error {
    Error::new(400, "invalid_filter", problem)
}

pub fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(|error| {
        let problem = error.inner().to_string();
        if error.inner().is_data() {
            Error::schema(format!("body.{}", error.path()).trim_end_matches('.'), problem)
        } else {
            Error::invalid(&problem)
        }
    })
}

pub fn label(text: &str) -> Option<String> {
    let label = text.trim().to_lowercase();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
    ((1..=64).contains(&label.len()) && label.bytes().all(is_allowed)).then_some(label)
}

/// The lower-case address in `name@domain` or `Name <name@domain>`.
pub fn address(text: &str) -> Option<String> {
    let bare =
        text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text.trim(), |(_, bare)| bare);
    let is_atom = |atom: &str| !atom.is_empty() && !atom.contains(|c: char| c <= ' ' || "()<>[]:;@\\,\"".contains(c));
    let (local, domain) = bare.split_once('@')?;
    let is_valid = local.len() <= 64 && bare.len() <= 254 && local.split('.').chain(domain.split('.')).all(is_atom);
    (is_valid && !text.contains(char::is_control)).then(|| bare.to_lowercase())
}
