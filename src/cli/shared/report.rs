//! Prints the error that ended a command, and chooses the exit code for it.

use super::{
    exit::{Exit, Stop},
    print::{self, Output, RED},
};
use crate::{
    daemon::AlreadyRunning,
    provider::{Fault, FaultKind},
    secrets::keychain::KeychainError,
    tools::ToolError,
};

pub fn failure(error: anyhow::Error, output: Output) -> Exit {
    let exit = exit_for(&error);
    let tool_error = error.downcast_ref::<ToolError>();
    print::note(format_args!("{RED}error:{RED:#} {}", print::text(&format!("{error:#}"))));
    if let Some(ToolError { remedy, .. }) = tool_error {
        print::note(print::line(remedy));
    }
    if output.json {
        let plain = || ToolError {
            remedy: String::new(),
            retryable: exit == Exit::Transient,
            ..ToolError::new("error", &error)
        };
        print::json(&serde_json::json!({"error": tool_error.cloned().unwrap_or_else(plain)}));
    }
    exit
}

fn exit_for(error: &anyhow::Error) -> Exit {
    if let Some(Stop(exit, _)) = error.downcast_ref() {
        return *exit;
    }
    if error.is::<KeychainError>() {
        return Exit::BadKey;
    }
    if error.is::<AlreadyRunning>() {
        return Exit::Permanent;
    }
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return match fault.kind {
            FaultKind::Unauthorized => Exit::BadKey,
            _ if fault.is_transient() => Exit::Transient,
            _ => Exit::Permanent,
        };
    }
    let Some(error) = error.downcast_ref::<ToolError>() else {
        return Exit::Transient;
    };
    let is_stored_send = error.upstream.details.as_ref().is_some_and(|details| details.get("local_id").is_some());
    match error.code.as_str() {
        "account_read_only" => Exit::ReadOnlyAccount,
        _ if is_stored_send => Exit::SendFailed,
        "unauthorized" | "forbidden" | "no_account" => Exit::BadKey,
        "invalid_request" | "unknown_tool" if error.upstream.status.is_none() => Exit::Usage,
        _ if error.retryable => Exit::Transient,
        _ => Exit::Permanent,
    }
}
