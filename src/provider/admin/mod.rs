//! Account administration as data: each operation is a row, and one executor runs them all.

mod argument;
mod e2a;
mod execute;
mod request;
mod sendhq;

pub use argument::{Argument, Kind, Place};
pub(super) use execute::execute;
pub use request::Request;
use reqwest::Method;
use serde_json::{Map, Value};

use crate::{config::Vendor, mail::Address};

pub fn operations(vendor: Vendor) -> &'static [Operation] {
    match vendor {
        Vendor::E2a => &e2a::OPERATIONS,
        Vendor::Sendhq => &sendhq::OPERATIONS,
    }
}

pub fn operation(vendor: Vendor, name: &str) -> Option<&'static Operation> {
    operations(vendor).iter().find(|operation| operation.name == name)
}

/// A vendor's tool that sends mail. It is not a row, because all mail goes through the outbox.
pub enum Mailing {
    Batch,
    TemplateTest,
}

pub fn mailings(vendor: Vendor) -> &'static [Mailing] {
    match vendor {
        Vendor::E2a => &[],
        Vendor::Sendhq => &[Mailing::Batch, Mailing::TemplateTest],
    }
}

#[derive(Debug)]
pub struct Operation {
    /// The name that the vendor's own MCP server gives it.
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub method: Method,
    /// Below the API's root. `{name}` stands for the argument of that name.
    pub path: &'static str,
    pub arguments: Vec<Argument>,
    /// Values that are always sent, and that no caller can change.
    pub fixed: Vec<(Place, &'static str)>,
    /// The opt-in toolset that offers it to agents. Without one it is the owner's, and needs an account's key.
    pub toolset: Option<Toolset>,
    /// Whether it adds a mailbox or takes one away.
    pub changes_mailboxes: bool,
    /// Whether its result holds what senders wrote.
    pub shows_mail: bool,
    /// The field of the result that names the mailbox which it adds.
    new_mailbox: Option<&'static str>,
    /// The route replaces the whole resource, so what the caller leaves out is read first.
    merges: bool,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// A write that changes nothing more when repeated.
    Set,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toolset {
    Agent,
    Lifecycle,
    Outreach,
    Metrics,
}

/// How an answer becomes the result that the vendor's MCP server would give.
#[derive(Clone, Copy, Debug)]
enum Shape {
    Whole,
    /// A page, with its items under this name.
    Page(&'static str),
    /// A list that comes whole and is paged here.
    Slice,
    /// With its `ETag`.
    Tagged,
    /// A message, flat and without its source.
    Message,
    /// A file, in base64.
    Bytes,
}

impl Operation {
    /// `route` is a method and a path. The method gives the effect, and each `{name}` a required argument.
    fn new(name: &'static str, route: &'static str, description: &'static str) -> Operation {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        let method: Method = method.parse().expect("a route starts with a method");
        let effect = match method {
            Method::GET => Effect::Read,
            Method::POST => Effect::Write,
            Method::DELETE => Effect::Destroy,
            _ => Effect::Set,
        };
        Operation {
            name,
            description,
            effect,
            method,
            path,
            arguments: path.split('/').filter_map(placeholder).map(Argument::segment).collect(),
            fixed: Vec::new(),
            toolset: None,
            changes_mailboxes: false,
            shows_mail: false,
            new_mailbox: None,
            merges: false,
            shape: Shape::Whole,
        }
    }

    /// Unless an argument says otherwise, it goes into the query of a `GET` and the body of anything else.
    fn takes(mut self, arguments: impl IntoIterator<Item = Argument>) -> Operation {
        self.arguments.extend(arguments.into_iter().map(|argument| match argument.place {
            Place::Body(name) if self.method == Method::GET => argument.at(Place::Query(name)),
            _ => argument,
        }));
        self
    }

    fn guarded(self) -> Operation {
        self.takes([Argument::new("confirm", Kind::Confirmation).required().at(Place::Here)])
    }

    fn fixing(mut self, place: Place, value: &'static str) -> Operation {
        self.fixed.push((place, value));
        self
    }

    fn effect(self, effect: Effect) -> Operation {
        Operation { effect, ..self }
    }

    fn shaped(self, shape: Shape) -> Operation {
        Operation { shape, ..self }
    }

    fn merging(self) -> Operation {
        Operation { merges: true, ..self }
    }

    fn showing_mail(self) -> Operation {
        Operation { shows_mail: true, ..self }
    }

    fn adding_mailbox(self, field: &'static str) -> Operation {
        Operation { new_mailbox: Some(field), changes_mailboxes: true, ..self }
    }

    fn removing_mailboxes(self) -> Operation {
        Operation { changes_mailboxes: true, ..self }
    }

    /// For a row whose first argument is the mailbox, which an agent need not name.
    fn offered_in(mut self, toolset: Toolset) -> Operation {
        self.arguments[0].kind = Kind::Mailbox;
        Operation { toolset: Some(toolset), ..self }
    }

    pub fn new_mailbox(&self, result: &Value) -> Option<Address> {
        result[self.new_mailbox?].as_str()?.parse().ok()
    }

    /// The argument that says which mailbox is meant, if there is one. The caller may fill it in where that is clear.
    pub fn mailbox_argument(&self) -> Option<&'static str> {
        self.arguments.iter().find(|argument| matches!(argument.kind, Kind::Mailbox)).map(|argument| argument.name)
    }

    /// The JSON schema of its arguments.
    pub fn schema(&self) -> Map<String, Value> {
        argument::object_schema(&self.arguments)
    }
}

fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}
