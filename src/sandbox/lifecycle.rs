//! What has happened to a message, step by step.

use serde_json::{Value, json};

use super::message::Message;
use super::stable_id;

#[derive(Clone, Copy, PartialEq)]
pub struct Step {
    stage: &'static str,
    outcome: &'static str,
    reason_code: &'static str,
}

impl Step {
    pub const RECEIVED: Self = Self::new("accepted", "accepted", "acceptance.inbound_smtp");
    pub const LOOPED_BACK: Self = Self::new("accepted", "accepted", "acceptance.local_loopback");
    pub const ACCEPTED: Self = Self::new("accepted", "accepted", "acceptance.outbound_api");
    pub const DMARC_PASS: Self = Self::new("authentication", "passed", "authentication.dmarc_pass");
    pub const DMARC_FAIL: Self = Self::new("authentication", "failed", "authentication.dmarc_fail");
    pub const DMARC_NONE: Self = Self::new("authentication", "indeterminate", "authentication.dmarc_none");
    pub const HELD: Self = Self::new("review", "pending", "review.hold_created");
    pub const APPROVED: Self = Self::new("review", "approved", "review.approved");
    pub const REJECTED: Self = Self::new("review", "rejected", "review.rejected");
    pub const QUEUED: Self = Self::new("queued", "enqueued", "queue.outbound_submission");
    pub const SUBMITTED: Self = Self::new("submission", "accepted", "submission.upstream_accepted");
    pub const SUBMITTED_LOCALLY: Self = Self::new("submission", "accepted", "submission.local_loopback_accepted");
    pub const CANCELLED: Self = Self::new("submission", "failed", "submission.cancelled");

    const fn new(stage: &'static str, outcome: &'static str, reason_code: &'static str) -> Self {
        Self { stage, outcome, reason_code }
    }
}

impl Message {
    pub fn transitions(&self) -> Vec<Value> {
        let id = &self.summary.id;
        let transitions = self.lifecycle.iter().map(|(step, at)| {
            let evidence = match step.stage {
                "authentication" => json!({ "authentication": self.authentication }),
                "review" if *step == Step::HELD => json!({ "review_resolution": "pending" }),
                "review" => match self.summary.review_status {
                    Some(status) => json!({ "review_resolution": status }),
                    None => json!({ "review_resolution": self.review }),
                },
                _ => json!({}),
            };
            let correlation_ids = match (self.message_id.as_ref().map(|id| format!("<{id}>")), step.stage) {
                (Some(id), _) if *step == Step::SUBMITTED_LOCALLY => json!({ "email_message_id": id }),
                (Some(id), "submission") => json!({ "provider_message_id": id }),
                (Some(id), "accepted" | "authentication") if self.is_inbound() => json!({ "email_message_id": id }),
                _ => json!({}),
            };
            json!({
                "id": stable_id("mlt_", &format!("{id}|{}", step.reason_code)),
                "message_id": id,
                "direction": self.summary.direction,
                "stage": step.stage,
                "outcome": step.outcome,
                "reason_code": step.reason_code,
                "retryable": false,
                "evidence": evidence,
                "correlation_ids": correlation_ids,
                "occurred_at": at,
                "reconstructed": false,
            })
        });
        transitions.collect()
    }
}
