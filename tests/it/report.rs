//! The report and the metrics count what became of mail and drafts, and what the model cost.

use serde_json::json;

use crate::support::*;

#[test]
fn the_report_and_the_metrics_count_mail_drafts_and_tokens() {
    let mut world = World::new();
    world.configure_agent("allow = '@example.org'\nreply = 'review'");
    world.start_with(&["--http", "0"]);
    world.agent.always(Reaction::completed("It is 40.", 100, 7));
    for decision in [&["approve", "--edit", "It is 45."][..], &["reject"], &["approve"], &["approve"], &[]] {
        world.decide(mail(CUSTOMER, "Price?", "x"));
        if let [command, flags @ ..] = decision {
            world.ok(&[&[*command, world.pending()[0]["id"].as_str().unwrap()], flags].concat());
        }
    }
    world.decide(mail(STRANGER, "Buy now", "x"));
    world.decide(raw_mail(CUSTOMER, &["Auto-Submitted: auto-replied"], "Away."));
    world.sent(3);

    let report = world.json(&["report"]);
    let mail =
        json!({"received": 7, "answered": 3, "waiting": 1, "held": 1, "unanswered": 1, "closed": 0, "automated": 1});
    let drafts = json!({"unchanged": 2, "edited": 1, "rejected": 1, "replaced": 0, "undecided": 0, "waiting": 1, "unchanged_in_a_row": 2});
    assert_eq!((&report["mail"], &report["drafts"]), (&mail, &drafts));
    assert_eq!(
        ["turns", "input_tokens", "output_tokens"].map(|field| report["model"][field].as_u64()),
        [Some(6), Some(600), Some(42)]
    );
    assert!(
        report["time_to_answer"]["median_seconds"].as_f64() > Some(0.0)
            && report["model"]["seconds"].as_f64() > Some(0.0)
    );
    let days = report["days"].as_array().unwrap();
    assert_eq!((days.len(), days.iter().map(|day| day["received"].as_u64().unwrap()).sum()), (8, 7));
    assert!(world.ok(&["report"]).contains("sent unchanged\t2\t50%"));
    assert_eq!(world.json(&["report", "--since", "2100-01-01"])["mail"]["received"], 0);

    let (_, metrics) = world.http("GET /metrics", "", "");
    for line in
        ["day_mail{outcome=\"answered\"} 3", "day_drafts{outcome=\"edited\"} 1", "day_model_tokens{kind=\"input\"} 600"]
    {
        assert!(metrics.contains(&format!("restante_{line}\n")), "{line} in {metrics}");
    }
}

#[test]
fn the_tokens_of_a_cut_off_answer_are_counted() {
    let world = World::answering("");
    let usage = json!({"input_tokens": 100, "output_tokens": 7});
    world.agent.always(Reaction::Json(200, json!({"status": "incomplete", "output": [], "usage": usage})));
    assert_eq!(world.decide(mail(OWNER, "Price?", "x")).1, "parked/cut_off");
    assert_eq!(world.json(&["report"])["model"]["input_tokens"], 100);
}
