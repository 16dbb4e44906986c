//! `restante why`: what happened to one message, and what the owner can do about it.

use anyhow::Result;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, BOLD, DIM, Output, PLAIN, YELLOW},
    },
    state::reasons::{Reason, Undelivered},
    tools::owner::why::Story,
};

pub async fn why(id: &str, client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call("explain_message", json!({"message_id": id})).await?, |story: Story| {
        let sender = print::sender(story.message.header_from.as_deref());
        print::out(format_args!(
            "{BOLD}{}{BOLD:#}\nfrom {}",
            print::wrapped(&story.message.subject, 0, 0),
            print::line(sender)
        ));
        print::out(format_args!("{}\n", print::wrapped(&story.verdict, 0, 0)));
        print::table(
            story.timeline.into_iter().map(|event| {
                [(DIM, print::when(event.at)), (DIM, event.route.unwrap_or_default()), (PLAIN, event.what)]
            }),
        );
        for delivery in story.deliveries {
            let subject = delivery.route.map_or("Outcome:".into(), |route| format!("Route {route}:"));
            // "Declined" would suggest that something refused the mail.
            let has_no_route = delivery.reason.as_deref() == Some(Undelivered::NoRoute.code());
            let state = if has_no_route { "not forwarded".into() } else { delivery.state.to_string() };
            print_outcome(&subject, &state, delivery.detail);
            print_field("To do:", delivery.remedy);
        }
        for send in story.sends {
            let provider_status = send.delivery_status.map(|status| format!("the provider says \"{status}\""));
            let state = send.schedule.map_or(send.state.to_string(), |schedule| schedule.to_string());
            print_outcome(&format!("Send {}:", send.id), &state, send.detail.or(provider_status));
            print_field("To:", Some(send.to.join(", ")));
            print_field("Files:", Some(send.attachments.join(", ")));
            print_field("Encloses:", send.encloses.map(|mail| mail.to_string()));
            print_field("To do:", send.remedy);
        }
    })
}

fn print_outcome(subject: &str, state: &str, detail: Option<String>) {
    let subject = print::line(subject);
    let start = subject.width() + 1 + state.width();
    let detail = detail.map(|detail| print::wrapped(&format!(": {detail}"), start, 2)).unwrap_or_default();
    print::out(format_args!("\n{subject} {BOLD}{state}{BOLD:#}{detail}"));
}

fn print_field(name: &str, value: Option<String>) {
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        print::out(format_args!("  {YELLOW}{name}{YELLOW:#} {}", print::wrapped(&value, name.len() + 3, 4)));
    }
}
