//! Attaches files from the project folders that an agent host declares as MCP roots.
//!
//! The bridge reads them, since it runs with the host's rights. The daemon gets only their contents.

// MCP has deprecated roots, and hosts have no other way to name their folders.
#![allow(deprecated)]

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    RoleServer,
    model::{InputRequest, InputRequiredResult, InputResponses, ListRootsResult, ProtocolVersion},
    service::RequestContext,
};
use serde_json::Value;
use url::Url;

use crate::{
    mail::Outgoing,
    tools::{Arguments, ToolError},
};

const QUESTION: &str = "roots";
const PATIENCE: Duration = Duration::from_secs(3);

pub enum Roots {
    Known(Vec<PathBuf>),
    /// The host must be sent this, and then repeats its call with the answer.
    Ask(InputRequiredResult),
}

fn path_of(attachment: &Value) -> Option<&Path> {
    attachment["path"].as_str().filter(|path| !path.is_empty()).map(Path::new)
}

pub fn has_paths(arguments: &Arguments) -> bool {
    arguments.get("attachments").and_then(Value::as_array).is_some_and(|all| all.iter().any(|it| path_of(it).is_some()))
}

pub async fn of_host(context: &RequestContext<RoleServer>, answers: Option<InputResponses>) -> Roots {
    let list: Option<ListRootsResult> = match answers {
        _ if context.client_capabilities().is_none_or(|capabilities| capabilities.roots.is_none()) => None,
        Some(mut answers) => answers.remove(QUESTION).and_then(|answer| serde_json::from_value(answer).ok()),
        None if context.protocol_version() >= Some(ProtocolVersion::V_2026_07_28) => {
            let question = (QUESTION.to_owned(), InputRequest::ListRoots(Default::default()));
            return Roots::Ask(InputRequiredResult::from_input_requests([question].into()));
        }
        None => tokio::time::timeout(PATIENCE, context.peer.list_roots()).await.ok().and_then(Result::ok),
    };
    let folder = |uri: String| fs::canonicalize(Url::parse(&uri).ok()?.to_file_path().ok()?).ok();
    Roots::Known(list.into_iter().flat_map(|list| list.roots).filter_map(|root| folder(root.uri)).collect())
}

/// Replaces each `path` that names a file in `roots` with that file's `data`. Other paths are left to the daemon.
pub fn attach(arguments: &mut Arguments, roots: &[PathBuf], excepted: &Path) -> Result<(), ToolError> {
    let (excepted, mut room) = (fs::canonicalize(excepted).ok(), Outgoing::MAX_BYTES);
    for attachment in arguments.get_mut("attachments").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(path) = path_of(attachment).map(Path::to_owned) else { continue };
        let is_ours = |file: &PathBuf| excepted.as_ref().is_some_and(|folder| file.starts_with(folder));
        let Some(file) = roots.iter().find_map(|root| visible_file(root, &path)).filter(|it| !is_ours(it)) else {
            continue;
        };
        let mut bytes = Vec::new();
        let read = fs::File::open(file).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes));
        let size = read.map_err(|error| ToolError::invalid(format!("cannot read {}: {error}", path.display())))?;
        let too_large =
            || ToolError::new("attachment_too_large", format!("{} takes the message past 10 MiB", path.display()));
        room = room.checked_sub(size).ok_or_else(too_large)?;
        if attachment["filename"].as_str().is_none_or(str::is_empty) {
            attachment["filename"] = path.file_name().map(|name| name.to_string_lossy()).into();
        }
        (attachment["path"], attachment["data"]) = (Value::Null, BASE64_STANDARD.encode(bytes).into());
    }
    Ok(())
}

/// The file that `path` leads to, if that is within `root` and neither it nor a folder on the way is hidden.
fn visible_file(root: &Path, path: &Path) -> Option<PathBuf> {
    let file = fs::canonicalize(root.join(path)).ok()?;
    let is_visible = file.strip_prefix(root).ok()?.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."));
    (is_visible && file.is_file()).then_some(file)
}
