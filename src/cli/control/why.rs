//! `restante why`: what happened to one message, and what the owner can do about it.

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, BOLD, DIM, Output, PLAIN, YELLOW},
    },
    tools::owner::why::Story,
};

pub async fn why(id: &str, client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call("explain_message", json!({"message_id": id})).await?, |story: Story| {
        let sender = story.message.header_from.as_deref().unwrap_or("(no single sender)");
        print::out(format_args!("{BOLD}{}{BOLD:#}\nfrom {}", print::line(&story.message.subject), print::line(sender)));
        print::out(format_args!("{}\n", print::line(&story.verdict)));
        print::table(
            story.timeline.into_iter().map(|event| {
                [(DIM, print::when(event.at)), (DIM, event.route.unwrap_or_default()), (PLAIN, event.what)]
            }),
        );
        let print_outcome = |subject: String, state: String, detail: Option<String>, remedy: Option<String>| {
            let detail = detail.map(|detail| format!(": {}", print::line(&detail))).unwrap_or_default();
            print::out(format_args!("\n{} {BOLD}{state}{BOLD:#}{detail}", print::line(&subject)));
            if let Some(remedy) = &remedy {
                print::out(format_args!("  {YELLOW}To do:{YELLOW:#} {}", print::line(remedy)));
            }
        };
        for delivery in story.deliveries {
            let subject = delivery.route.map_or("Outcome:".into(), |route| format!("Route {route}:"));
            print_outcome(subject, delivery.state.to_string(), delivery.detail, delivery.remedy);
        }
        for send in story.sends {
            print_outcome(
                format!("Send {}:", send.id),
                send.state.to_string(),
                send.detail.or(send.delivery_status.map(|status| format!("the provider says \"{status}\""))),
                send.remedy,
            );
        }
    })
}
