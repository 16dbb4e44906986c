//! Sends an operation's request to the provider, and converts the response to the tool's result.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, header::ETAG};
use serde_json::{Map, Value, json};

use super::{Place, Request, Shape};
use crate::provider::{
    Fault,
    rest::{Answer, Rest},
};

type Object = Map<String, Value>;

const DEFAULT_SLICE: usize = 50;

pub async fn execute(rest: &Rest, request: Request) -> Result<Value, Fault> {
    let Request { operation, segments, query, headers, fields, local_arguments } = request;
    let mut call = rest.request(operation.method.clone(), &segments).query(&query).headers(headers);
    if operation.arguments.iter().any(|argument| matches!(argument.place, Place::Body(_))) {
        let mut body = match operation.merges {
            true => rest.call(rest.request(Method::GET, &segments)).await?.json()?,
            false => Object::new(),
        };
        for (name, value) in fields {
            set(&mut body, name, value)?;
        }
        call = call.json(&body);
    }
    shape(operation.shape, &rest.call(call).await?, &local_arguments).map(Value::Object)
}

/// Sets a possibly nested field, named as in `a.b.c`.
fn set(object: &mut Object, dotted: &str, value: Value) -> Result<(), Fault> {
    let Some((outer, rest)) = dotted.split_once('.') else {
        object.insert(dotted.to_owned(), value);
        return Ok(());
    };
    let inner = object.get_mut(outer).and_then(Value::as_object_mut);
    set(inner.ok_or_else(|| Fault::malformed(format_args!("it has no `{outer}` to change")))?, rest, value)
}

fn shape(shape: Shape, answer: &Answer, local_arguments: &Object) -> Result<Object, Fault> {
    let mut result = match shape {
        Shape::Bytes => Object::new(),
        _ if answer.body.is_empty() => Object::new(),
        _ => answer.json()?,
    };
    match shape {
        Shape::Whole => {}
        Shape::Page(name) => {
            let items = take_list(&mut result, "items")?;
            result.retain(|_, value| !value.is_null() && value != "");
            result.shift_insert(0, name.to_owned(), items.into());
        }
        Shape::Slice => slice(&mut result, local_arguments)?,
        Shape::Tagged => {
            let tag = answer.headers.get(ETAG).and_then(|tag| tag.to_str().ok());
            result.extend(tag.map(|tag| ("etag".to_owned(), tag.into())));
        }
        Shape::Message => flatten_message(&mut result),
        Shape::Bytes => {
            result.insert("size_bytes".into(), answer.body.len().into());
            result.insert("content_base64".into(), BASE64_STANDARD.encode(&answer.body).into());
        }
    }
    Ok(result)
}

fn take_list(result: &mut Object, name: &str) -> Result<Vec<Value>, Fault> {
    match result.shift_remove(name) {
        Some(Value::Array(items)) => Ok(items),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Fault::malformed(format_args!("it has no list of `{name}`"))),
    }
}

/// Cuts a whole list down to the page that the `offset` and `limit` arguments ask for.
fn slice(result: &mut Object, local_arguments: &Object) -> Result<(), Fault> {
    let number = |name: &str| local_arguments.get(name).and_then(Value::as_u64).map(|number| number as usize);
    let (offset, limit) = (number("offset").unwrap_or(0), number("limit").unwrap_or(DEFAULT_SLICE));
    let all = take_list(result, "data")?;
    let total = all.len();
    let data: Vec<_> = all.into_iter().skip(offset).take(limit).collect();
    let next_offset = Some(offset + data.len()).filter(|&next| next < total);
    let pagination = json!({
        "offset": offset,
        "limit": limit,
        "returned": data.len(),
        "total": total,
        "has_more": next_offset.is_some(),
        "next_offset": next_offset,
    });
    result.insert("count".into(), data.len().into());
    result.insert("data".into(), data.into());
    result.insert("pagination".into(), pagination);
    Ok(())
}

/// Moves a message's content to its top level. Received mail has it under `parsed`, and a held draft under `body`.
fn flatten_message(message: &mut Object) {
    message.shift_remove("raw_message");
    for holder in ["body", "parsed"] {
        if let Some(Value::Object(content)) = message.shift_remove(holder) {
            message.extend(content.into_iter().filter(|(_, value)| !value.is_null()));
        }
    }
    if let Some(time) = message.shift_remove("created_at") {
        message.insert("received_at".into(), time);
    }
}
