//! Summaries of bounces (RFC 3464), read receipts (RFC 8098) and complaints (RFC 5965).

use super::Findings;
use super::header::Headers;

const MAX_RECIPIENTS: usize = 1000;

/// A line for each recipient that a report's machine-readable part is about.
pub fn summary(mut report: &[u8], findings: &mut Findings) -> String {
    let mut lines = Vec::new();
    for _ in 0..MAX_RECIPIENTS {
        let (fields, rest) = Headers::split(report.trim_ascii_start(), findings);
        if fields.is_empty() {
            break;
        }
        lines.extend(outcome(&fields));
        report = rest;
    }
    lines.join("\n")
}

fn outcome(fields: &Headers) -> Option<String> {
    // Most values start with their type, as in `rfc822; a@example.com`.
    let get = |name| fields.get(name).map(|value| tidy(value.split_once(';').map_or(&value, |(_, rest)| rest)));
    if let Some(kind) = get("feedback-type") {
        return Some(format!("Complaint report: {kind}"));
    }
    let recipient = get("final-recipient").or_else(|| get("original-recipient"))?;
    if let Some(disposition) = get("disposition") {
        return Some(format!("Receipt from {recipient}: the message was {disposition}"));
    }
    let mut line = match get("action").unwrap_or_default().to_ascii_lowercase().as_str() {
        "failed" => format!("Delivery to {recipient} failed"),
        "delayed" => format!("Delivery to {recipient} is delayed"),
        "delivered" => format!("Delivered to {recipient}"),
        "relayed" | "expanded" => format!("Passed on towards {recipient}"),
        _ => format!("Delivery report for {recipient}"),
    };
    line.extend(get("status").map(|status| format!(" (status {status})")));
    line.extend(get("diagnostic-code").map(|diagnosis| format!(": {diagnosis}")));
    Some(line)
}

fn tidy(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Names the message that a report is about.
pub fn original(message: &[u8], findings: &mut Findings) -> String {
    let (headers, _) = Headers::split(message.trim_ascii_start(), findings);
    let lines = ["Subject", "To", "Date", "Message-ID"]
        .into_iter()
        .filter_map(|name| headers.text(name, findings).map(|value| format!("Original {name}: {value}")));
    lines.collect::<Vec<_>>().join("\n")
}
