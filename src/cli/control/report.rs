//! `restante report`: what came in, what became of it, and what the agents cost.

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, BOLD, Output, PLAIN},
        when::past,
    },
    store::{DraftCounts, ModelUse},
    time::Time,
    tools::owner::report::{MailCounts, Report},
};

#[derive(clap::Args)]
pub struct Args {
    /// From this time on: 24h, 30d, or a date
    #[arg(long, value_name = "TIME", value_parser = past, default_value = "7d")]
    since: Time,
}

pub async fn run(Args { since }: Args, client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call("get_report", json!({"since": since})).await?, |report: Report| {
        let MailCounts { received, answered, waiting, held, unanswered, closed, automated } = report.mail;
        print::out(format_args!("{BOLD}Mail since {}{BOLD:#}: {received}", print::when(report.since)));
        shares(&[
            ("answered", answered),
            ("waiting", waiting),
            ("held", held),
            ("unanswered", unanswered),
            ("closed by you", closed),
            ("automated", automated),
        ]);
        if unanswered + held > 0 {
            print::out("See `restante search is:unanswered`.");
        }
        if let Some(times) = report.time_to_answer {
            let (median, most) = (length(times.median_seconds), length(times.p90_seconds));
            print::out(format_args!("\n{BOLD}Time to answer{BOLD:#}: half within {median}, nine in ten within {most}"));
        }
        print_drafts(&report.drafts);
        print_model(&report.model);
    })
}

fn print_drafts(
    &DraftCounts { unchanged, edited, rejected, replaced, undecided, waiting, unchanged_in_a_row }: &DraftCounts,
) {
    let decided = unchanged + edited + rejected + replaced;
    if decided + undecided + waiting == 0 {
        return;
    }
    print::out(format_args!(
        "\n{BOLD}Drafts{BOLD:#}: {decided} decided, {waiting} under review, {undecided} expired or withdrawn"
    ));
    if decided > 0 {
        shares(&[
            ("sent unchanged", unchanged),
            ("edited", edited),
            ("rejected", rejected),
            ("replaced by your reply", replaced),
        ]);
        print::out(format_args!("Unchanged drafts after the newest one that you corrected: {unchanged_in_a_row}."));
    }
}

fn print_model(
    &ModelUse { turns, failed_turns, seconds, input_tokens, output_tokens, turns_without_tokens }: &ModelUse,
) {
    print::out(format_args!(
        "\n{BOLD}Model{BOLD:#}: {} ({failed_turns} failed) in {}",
        count_of_turns(turns),
        length(seconds)
    ));
    if turns > turns_without_tokens {
        let reporting = turns - turns_without_tokens;
        print::out(format_args!(
            "{input_tokens} tokens in and {output_tokens} out, in the {} that reported them",
            count_of_turns(reporting)
        ));
    }
}

/// Prints each count with its share of their sum.
fn shares(counts: &[(&str, u32)]) {
    let total = counts.iter().map(|(_, count)| f64::from(*count)).sum::<f64>().max(1.0);
    print::table(counts.iter().map(|&(name, count)| {
        [
            (PLAIN, name.to_owned()),
            (PLAIN, count.to_string()),
            (PLAIN, format!("{:.0}%", 100.0 * f64::from(count) / total)),
        ]
    }));
}

fn length(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{seconds:.1} s"),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

fn count_of_turns(count: impl std::fmt::Display) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { "turn" } else { "turns" })
}
