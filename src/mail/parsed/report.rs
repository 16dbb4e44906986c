//! Summaries of bounces (RFC 3464), read receipts (RFC 8098) and complaints (RFC 5965).

use super::Findings;
use super::header::Headers;

const MAX_RECIPIENTS: usize = 1000;

/// What a report says about one recipient.
pub struct Outcome {
    pub line: String,
    /// The recipient's addresses, if the mail has failed for good.
    pub failed: Vec<String>,
}

/// A line for each recipient that a report's machine-readable part is about.
pub fn summary(report: &[u8], findings: &mut Findings) -> String {
    outcomes(report, findings).into_iter().map(|outcome| outcome.line).collect::<Vec<_>>().join("\n")
}

pub fn outcomes(mut report: &[u8], findings: &mut Findings) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for _ in 0..MAX_RECIPIENTS {
        let (fields, rest) = Headers::split(report.trim_ascii_start(), findings);
        if fields.is_empty() {
            break;
        }
        outcomes.extend(outcome(&fields));
        report = rest;
    }
    outcomes
}

fn outcome(fields: &Headers) -> Option<Outcome> {
    // Most values start with their type, as in `rfc822; a@example.com`.
    let get = |name| fields.get(name).map(|value| tidy(value.split_once(';').map_or(&value, |(_, rest)| rest)));
    let no_failure = |line| Some(Outcome { line, failed: Vec::new() });
    if let Some(kind) = get("feedback-type") {
        return no_failure(format!("Complaint report: {kind}"));
    }
    let addresses: Vec<_> = [get("final-recipient"), get("original-recipient")].into_iter().flatten().collect();
    let recipient = addresses.first()?;
    if let Some(disposition) = get("disposition") {
        return no_failure(format!("Receipt from {recipient}: the message was {disposition}"));
    }
    let action = get("action").unwrap_or_default().to_ascii_lowercase();
    let mut line = match action.as_str() {
        "failed" => format!("Delivery to {recipient} failed"),
        "delayed" => format!("Delivery to {recipient} is delayed"),
        "delivered" => format!("Delivered to {recipient}"),
        "relayed" | "expanded" => format!("Passed on towards {recipient}"),
        _ => format!("Delivery report for {recipient}"),
    };
    line.extend(get("status").map(|status| format!(" (status {status})")));
    line.extend(get("diagnostic-code").map(|diagnosis| format!(": {diagnosis}")));
    Some(Outcome { line, failed: if action == "failed" { addresses } else { Vec::new() } })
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
