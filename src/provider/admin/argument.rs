//! The arguments of an operation. One description of an argument gives both its JSON schema and its validation.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value, json};

use crate::{mail::Address, time::Time};

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub kind: Kind,
    pub place: Place,
    pub required: bool,
    /// Whether `null` is sent to the provider, to clear the value. Otherwise `null` counts as leaving the argument out.
    nullable: bool,
    description: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Text,
    /// One segment of the URL's path.
    Segment,
    /// A path segment that holds the address of one of the account's mailboxes.
    Mailbox,
    Time,
    Flag,
    /// A flag that must be `true`.
    Confirmation,
    Integer {
        min: u64,
        max: u64,
    },
    Choice(&'static [&'static str]),
    List(Box<Kind>),
    Record(Vec<Argument>),
    /// An object with any keys.
    Object,
}

/// Where a value goes in the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Path,
    Query(&'static str),
    Header(&'static str),
    /// A field of the JSON body. A dotted name such as `a.b` is a nested field.
    Body(&'static str),
    /// The value is used locally, and is not sent to the provider.
    Local,
}

pub fn text(name: &'static str) -> Argument {
    Argument::new(name, Kind::Text)
}

pub fn texts(name: &'static str) -> Argument {
    Argument::new(name, Kind::List(Box::new(Kind::Text)))
}

pub fn time(name: &'static str) -> Argument {
    Argument::new(name, Kind::Time)
}

pub fn flag(name: &'static str) -> Argument {
    Argument::new(name, Kind::Flag)
}

pub fn integer(name: &'static str, min: u64, max: u64) -> Argument {
    Argument::new(name, Kind::Integer { min, max })
}

pub fn count(name: &'static str) -> Argument {
    integer(name, 0, i32::MAX as u64)
}

pub fn choice(name: &'static str, choices: &'static [&'static str]) -> Argument {
    Argument::new(name, Kind::Choice(choices))
}

pub fn object(name: &'static str) -> Argument {
    Argument::new(name, Kind::Object)
}

pub fn record(name: &'static str, fields: impl Into<Vec<Argument>>) -> Argument {
    Argument::new(name, Kind::Record(fields.into()))
}

pub fn records(name: &'static str, fields: impl Into<Vec<Argument>>) -> Argument {
    Argument::new(name, Kind::List(Box::new(Kind::Record(fields.into()))))
}

impl Argument {
    pub(super) fn new(name: &'static str, kind: Kind) -> Argument {
        Argument { name, kind, place: Place::Body(name), required: false, nullable: false, description: None }
    }

    pub(super) fn segment(name: &'static str) -> Argument {
        Argument::new(name, Kind::Segment).required().at(Place::Path)
    }

    pub(super) fn required(self) -> Argument {
        Argument { required: true, ..self }
    }

    pub(super) fn nullable(self) -> Argument {
        Argument { nullable: true, ..self }
    }

    pub(super) fn at(self, place: Place) -> Argument {
        Argument { place, ..self }
    }

    pub(super) fn about(self, description: &'static str) -> Argument {
        Argument { description: Some(description), ..self }
    }

    fn schema(&self) -> Value {
        let mut schema = self.kind.schema();
        if self.nullable {
            // MCP hosts reject nullable types, so an empty string stands for null. Drop `format`, which that string
            // would fail.
            schema = json!({"type": schema["type"]});
        }
        if let Some(description) = self.description {
            schema["description"] = description.into();
        }
        schema
    }
}

impl Kind {
    fn schema(&self) -> Value {
        match self {
            Kind::Text | Kind::Segment => json!({ "type": "string" }),
            Kind::Mailbox => json!({ "type": "string", "description": "The mailbox; optional if there is only one." }),
            Kind::Time => json!({ "type": "string", "format": "date-time" }),
            Kind::Flag => json!({ "type": "boolean" }),
            Kind::Confirmation => json!({ "type": "boolean", "description": "Must be true." }),
            Kind::Integer { min, max } => json!({ "type": "integer", "minimum": min, "maximum": max }),
            Kind::Choice(choices) => json!({ "type": "string", "enum": choices }),
            Kind::List(item) => json!({ "type": "array", "items": item.schema() }),
            Kind::Record(fields) => object_schema(fields).into(),
            Kind::Object => json!({ "type": "object" }),
        }
    }

    fn check(&self, value: &mut Value) -> anyhow::Result<()> {
        match (self, value) {
            (Kind::Text, Value::String(_)) | (Kind::Flag, Value::Bool(_)) | (Kind::Object, Value::Object(_)) => {}
            (Kind::Segment, Value::String(text)) => check_segment(text)?,
            (Kind::Mailbox, Value::String(text)) => check_segment(text.parse::<Address>()?.as_str())?,
            (Kind::Time, Value::String(text)) => *text = text.parse::<Time>()?.to_string(),
            (Kind::Confirmation, value) => ensure!(*value == true, "must be true"),
            (Kind::Integer { min, max }, value) => ensure!(
                value.as_u64().is_some_and(|number| (*min..=*max).contains(&number)),
                "expected a whole number from {min} to {max}"
            ),
            (Kind::Choice(choices), value) => {
                ensure!(choices.iter().any(|choice| value == choice), "expected one of {}", choices.join(", "));
            }
            (Kind::List(kind), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    kind.check(item).with_context(|| format!("item {index}"))?;
                }
            }
            (Kind::Record(fields), Value::Object(given)) => check(fields, given)?,
            _ => bail!("expected a value of type {}", self.schema()["type"]),
        }
        Ok(())
    }
}

/// Refuses text that could change the request's path. Percent-encoding is not enough, because a proxy may decode it.
fn check_segment(text: &str) -> anyhow::Result<()> {
    let changes_path = matches!(text.trim(), "" | "." | "..") || text.contains(['/', '\\']);
    ensure!(!changes_path && !text.contains(char::is_control), "{text:.80?} is not an id, name or address");
    Ok(())
}

pub(super) fn object_schema(arguments: &[Argument]) -> Map<String, Value> {
    let properties: Map<_, _> = arguments.iter().map(|argument| (argument.name.into(), argument.schema())).collect();
    let required = arguments.iter().filter(|argument| argument.required && !matches!(argument.kind, Kind::Mailbox));
    Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.map(|argument| argument.name).collect()),
        ("additionalProperties".into(), false.into()),
    ])
}

/// Validates `given` and normalises it: times are rewritten, and nulls that mean "left out" are removed.
pub(super) fn check(arguments: &[Argument], given: &mut Map<String, Value>) -> anyhow::Result<()> {
    if let Some(unknown) = given.keys().find(|name| arguments.iter().all(|argument| argument.name != *name)) {
        let known: Vec<_> = arguments.iter().map(|argument| argument.name).collect();
        bail!("unknown argument {unknown:.80?}; the arguments are [{}]", known.join(", "));
    }
    for Argument { name, kind, required, nullable, .. } in arguments {
        match given.get_mut(*name) {
            Some(value) if *nullable && (value.is_null() || *value == "") => *value = Value::Null,
            None | Some(Value::Null) => {
                ensure!(!required, "`{name}` is required");
                given.shift_remove(*name);
            }
            Some(value) => kind.check(value).with_context(|| format!("`{name}`"))?,
        }
    }
    Ok(())
}
