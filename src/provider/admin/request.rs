//! Builds the request for an operation from validated arguments. `execute` accepts nothing else.

use anyhow::{Context, ensure};
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName},
};
use serde_json::{Map, Value};

use super::{Operation, Place, argument, placeholder};

/// A validated call of an operation. It does not implement `Debug`, because arguments can hold mail.
pub struct Request {
    pub(super) operation: &'static Operation,
    pub(super) segments: Vec<String>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) headers: HeaderMap,
    /// The fields of the JSON body, by their dotted names.
    pub(super) fields: Vec<(&'static str, Value)>,
    /// The arguments that are used locally and not sent.
    pub(super) local_arguments: Map<String, Value>,
}

impl Operation {
    pub fn request(&'static self, mut given: Map<String, Value>) -> anyhow::Result<Request> {
        argument::check(&self.arguments, &mut given)?;
        let fill = |segment| placeholder(segment).map_or_else(|| segment.to_owned(), |name| plain(&given[name]));
        let mut request = Request {
            operation: self,
            segments: self.path.split('/').skip(1).map(fill).collect(),
            query: Vec::new(),
            headers: HeaderMap::new(),
            fields: Vec::new(),
            local_arguments: Map::new(),
        };
        for argument in &self.arguments {
            if let Some(value) = given.remove(argument.name) {
                request.put(argument.name, argument.place, value).with_context(|| format!("`{}`", argument.name))?;
            }
        }
        let edits = matches!(self.method, Method::PATCH | Method::PUT);
        ensure!(!edits || !request.fields.is_empty(), "give at least one value to change");
        for &(place, value) in &self.fixed {
            request.put("", place, value.into())?;
        }
        Ok(request)
    }
}

impl Request {
    fn put(&mut self, argument: &str, place: Place, value: Value) -> anyhow::Result<()> {
        match place {
            Place::Path => {}
            Place::Query(name) => self.query.push((name, plain(&value))),
            Place::Header(name) => {
                let value = plain(&value).parse().context("it holds a line break or control character")?;
                self.headers.insert(name.parse::<HeaderName>()?, value);
            }
            Place::Body(name) => self.fields.push((name, value)),
            Place::Local => drop(self.local_arguments.insert(argument.to_owned(), value)),
        }
        Ok(())
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
