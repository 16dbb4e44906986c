//! A provider's administration tools, described as data. Each `Operation` is a row in a table, and `execute` runs any
//! of them.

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
        Vendor::Imap => &[],
    }
}

pub fn operation(vendor: Vendor, name: &str) -> Option<&'static Operation> {
    operations(vendor).iter().find(|operation| operation.name == name)
}

/// A vendor's tool that sends mail. These are not `Operation`s, because all mail must go through the outbox.
pub enum Mailing {
    Batch,
    TemplateTest,
}

pub fn mailings(vendor: Vendor) -> &'static [Mailing] {
    match vendor {
        Vendor::E2a | Vendor::Imap => &[],
        Vendor::Sendhq => &[Mailing::Batch, Mailing::TemplateTest],
    }
}

#[derive(Debug)]
pub struct Operation {
    /// The tool's name in the vendor's own MCP server.
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub method: Method,
    /// The path below the API's root. `{name}` stands for the argument of that name.
    pub path: &'static str,
    pub arguments: Vec<Argument>,
    /// Values that are always sent, and that no caller can change.
    pub fixed: Vec<(Place, &'static str)>,
    /// The opt-in toolset that offers this operation to agents. With `None`, only the owner may call it, with an
    /// account key.
    pub toolset: Option<Toolset>,
    /// Whether the operation adds or removes a mailbox.
    pub changes_mailboxes: bool,
    /// Whether the result holds text that senders wrote.
    pub shows_mail: bool,
    /// The result's field that holds the address of the mailbox that the operation adds.
    new_mailbox: Option<&'static str>,
    /// Whether the route replaces the whole resource. If so, the resource is read first and the caller's fields are
    /// merged in.
    merges: bool,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// An idempotent write.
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

/// How the provider's response is converted to the result that the vendor's MCP server would give.
#[derive(Clone, Copy, Debug)]
enum Shape {
    /// The response as it is.
    Whole,
    /// One page of a list, with its items renamed to this name.
    Page(&'static str),
    /// A whole list, which is paged locally.
    Slice,
    /// The response, with its `ETag` header added as a field.
    Tagged,
    /// A message, with its content at the top level and without its raw source.
    Message,
    /// A file, in base64.
    Bytes,
}

impl Operation {
    /// `route` is a method and a path. The method sets the default effect, and each `{name}` in the path adds a
    /// required argument.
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

    /// Adds arguments. By default they go in the query of a `GET`, and in the body of any other request.
    fn takes(mut self, arguments: impl IntoIterator<Item = Argument>) -> Operation {
        self.arguments.extend(arguments.into_iter().map(|argument| match argument.place {
            Place::Body(name) if self.method == Method::GET => argument.at(Place::Query(name)),
            _ => argument,
        }));
        self
    }

    /// Requires the caller to pass `confirm: true`.
    fn needs_confirmation(self) -> Operation {
        self.takes([Argument::new("confirm", Kind::Confirmation).required().at(Place::Local)])
    }

    /// Adds a value that is always sent.
    fn always_sending(mut self, place: Place, value: &'static str) -> Operation {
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

    /// Offers the operation to agents in `toolset`. Its first argument must be the mailbox, which an agent may leave
    /// out.
    fn offered_in(mut self, toolset: Toolset) -> Operation {
        self.arguments[0].kind = Kind::Mailbox;
        Operation { toolset: Some(toolset), ..self }
    }

    pub fn new_mailbox(&self, result: &Value) -> Option<Address> {
        result[self.new_mailbox?].as_str()?.parse().ok()
    }

    /// The name of the argument that holds the mailbox, if any. The dispatcher fills it in when only one mailbox is
    /// possible.
    pub fn mailbox_argument(&self) -> Option<&'static str> {
        self.arguments.iter().find(|argument| matches!(argument.kind, Kind::Mailbox)).map(|argument| argument.name)
    }

    /// The JSON schema of the operation's arguments.
    pub fn schema(&self) -> Map<String, Value> {
        argument::object_schema(&self.arguments)
    }
}

fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}
