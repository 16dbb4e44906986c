//! `restante call`: calls any tool by name, with the owner's grant.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, BOLD, Output, PLAIN, Row},
    },
    config::Places,
    tools::Narrowing,
};

#[derive(clap::Args)]
pub struct CallTool {
    /// The tool's name
    tool: Option<String>,
    /// A JSON object, or - for standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// The account to administer, where there are several
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
}

pub async fn call(CallTool { tool, arguments, account }: CallTool, places: &Places, output: Output) -> Result<Exit> {
    let client = Client::new(places.control_socket(), Narrowing { account, ..Narrowing::default() });
    let Some(tool) = tool else {
        let tools = client.tools().await?;
        let row = |tool: &rmcp::model::Tool| {
            Row::new([(BOLD, tool.name.to_string()), (PLAIN, tool.description.as_deref().unwrap_or_default().into())])
        };
        return output.show(json!({"tools": tools}), |_: Value| print::list(tools.iter().map(row)));
    };
    let text = if arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { arguments };
    let arguments: serde_json::Map<_, _> = serde_json::from_str(&text)
        .map_err(|error| usage(format_args!("the arguments are not a JSON object: {error}")))?;
    print::json(&client.call(&tool, arguments.into()).await?);
    Ok(Exit::Success)
}
