//! Attaches files from the project folders that an agent host declares as MCP roots.
//!
//! The bridge reads them, since it runs with the host's rights. The daemon gets only their contents.

// MCP has deprecated roots, and hosts have no other way to name their folders.
#![allow(deprecated)]

use std::{
    fs,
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
    config::{self, Overrides, Places},
    mail::Outgoing,
    tools::{
        Arguments, ToolError,
        mail::attachable::{self, OwnFiles, Refusal},
    },
};

/// The key under which the host is asked for its roots, and under which it answers.
const ROOTS_REQUEST_KEY: &str = "roots";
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
        Some(mut answers) => answers.remove(ROOTS_REQUEST_KEY).and_then(|answer| serde_json::from_value(answer).ok()),
        None if context.protocol_version() >= Some(ProtocolVersion::V_2026_07_28) => {
            let question = (ROOTS_REQUEST_KEY.to_owned(), InputRequest::ListRoots(Default::default()));
            return Roots::Ask(InputRequiredResult::from_input_requests([question].into()));
        }
        None => tokio::time::timeout(PATIENCE, context.peer.list_roots()).await.ok().and_then(Result::ok),
    };
    let folder = |uri: String| fs::canonicalize(Url::parse(&uri).ok()?.to_file_path().ok()?).ok();
    Roots::Known(list.into_iter().flat_map(|list| list.roots).filter_map(|root| folder(root.uri)).collect())
}

/// Replaces each `path` that names a file in `roots` with that file's `data`. Other absolute paths are left to the
/// daemon, since `attach_from` may allow them.
pub fn attach(arguments: &mut Arguments, roots: &[PathBuf], places: &Places) -> Result<(), ToolError> {
    if roots.is_empty() {
        return Ok(());
    }
    let own = own_files(places)?;
    let roots: Vec<_> = roots.iter().filter(|root| !root.ancestors().any(|part| own.includes(part))).cloned().collect();
    let mut bytes_left = Outgoing::MAX_BYTES;
    for attachment in arguments.get_mut("attachments").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(path) = path_of(attachment).map(Path::to_owned) else { continue };
        let bytes = match attachable::locate(&path, &roots, &own) {
            Ok(file) => attachable::read(&file, bytes_left)?,
            Err(Refusal::Outside | Refusal::Hidden | Refusal::Own) if path.is_absolute() => continue,
            Err(refusal) => return Err(refusal.error(&path)),
        };
        bytes_left -= bytes.len();
        if attachment["filename"].as_str().is_none_or(str::is_empty) {
            attachment["filename"] = path.file_name().map(|name| name.to_string_lossy()).into();
        }
        (attachment["path"], attachment["data"]) = (Value::Null, BASE64_STANDARD.encode(bytes).into());
    }
    Ok(())
}

/// The config is read for each call, since a login may have added a key file.
fn own_files(places: &Places) -> Result<OwnFiles, ToolError> {
    let unknown = |_| {
        ToolError::new("forbidden", "no project file can be attached while restante's config is invalid")
            .remedy("Give the content as `text` or `data`, or ask the owner to run `restante doctor`.")
    };
    Ok(OwnFiles::at(&config::load(places, &Overrides::default()).map_err(unknown)?.own_files(places)))
}

/// Adds to the daemon's refusal of a path that the host has declared no roots.
pub fn note_no_roots(error: &mut ToolError) {
    if error.remedy == attachable::WHERE_PATHS_WORK {
        error.message += ", and this host declares no project folders (MCP roots)";
    }
}
