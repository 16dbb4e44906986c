//! `restante login` and `logout`. Both work without the daemon, and make it reload if it is running.

mod gateway;
mod imap;
mod new_inbox;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::keys;
use crate::{
    cli::shared::{
        ask,
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
    },
    config::{Account, Name, Places, Vendor, edit::Editor},
    mail::Address,
    provider::Capabilities,
    secrets::Source,
    tools::owner::control::Reloaded,
};

#[derive(clap::Args)]
pub struct Login {
    /// The kind of account: a gateway's, or any mailbox with IMAP and SMTP
    #[arg(long, default_value_t)]
    provider: Vendor,
    /// The account's name in the config [default: the provider's]
    #[arg(long, visible_alias = "account")]
    name: Option<Name>,
    /// Read the key or password from standard input
    #[arg(long)]
    key_stdin: bool,
    /// Keep the key or password in this 0600 file, and not in the keychain
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// Store the token of this route's endpoint, and not an account's key
    #[arg(long, value_name = "NAME", conflicts_with_all = ["provider", "name", "gateway", "mailserver"])]
    route: Option<Name>,
    #[command(flatten, next_help_heading = "For e2a and SendHQ")]
    gateway: gateway::Flags,
    #[command(flatten, next_help_heading = "For --provider imap")]
    imap: imap::Flags,
}

#[derive(clap::Args)]
pub struct Logout {
    /// The account, where there are several
    name: Option<Name>,
}

pub async fn login(args: Login, places: &Places, output: Output) -> Result<Exit> {
    let mut file = Editor::open(&places.config).map_err(usage)?;
    let key_file = keys::chosen_file(args.key_file.clone())?;
    if let Some(name) = &args.route {
        let place = store_route_token(&mut file, name, key_file, args.key_stdin).await?;
        file.save()?;
        reload_daemon(places).await;
        return output.show(json!({"route": name.as_str(), "stored_in": place}), |_: Value| {
            print::out(format_args!("The token is in {place}."))
        });
    }

    let choice = keys::Choice { vendor: args.provider, name: args.name, key_stdin: args.key_stdin, key_file };
    let (account, key, identity) = match args.provider {
        Vendor::Imap if args.gateway != Default::default() => {
            return Err(usage(
                "--url and --mailbox are for gateways; an IMAP account takes --address, --imap and --smtp",
            ));
        }
        Vendor::Imap => imap::check(args.imap, &choice, &file.config).await?,
        _ if args.imap != Default::default() => return Err(usage("these flags need `--provider imap`")),
        _ => gateway::check(args.gateway, &choice, &file.config).await?,
    };
    let place = keys::store_account(&mut file, &account, &key).await?;
    file.save()?;
    let reloaded = reload_daemon(places).await;

    let mailboxes = identity.choose(&account.mailboxes)?;
    let done =
        json!({"account": account.name.as_str(), "owner": identity.owner, "mailboxes": mailboxes, "stored_in": place});
    output.show(done, |_: Value| {
        let list = mailboxes.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
        let list = if list.is_empty() { "every inbox that is created later" } else { &list };
        print::out(format_args!("Account {} mirrors {list}. Its key is in {place}.", account.name));
        if !Capabilities::of(account.provider).verifies_senders {
            print::out("This provider shows no DMARC verdict: a route holds its mail unless it allows \"*\".");
        }
        print::out(match reloaded {
            Some(Reloaded { is_sandbox: false, .. }) => "The running daemon has it.",
            Some(_) => "Next: stop `restante dev`, which sends no real mail, and start `restante run`.",
            None => "Next: `restante run`, or `restante service install`.",
        });
    })
}

/// Asks for a route's token and stores it. Returns a description of the place.
async fn store_route_token(
    file: &mut Editor<'_>,
    name: &Name,
    key_file: Option<PathBuf>,
    from_stdin: bool,
) -> Result<String> {
    let unknown = || usage(format_args!("the config has no route named {name}"));
    let route = file.config.route(name.as_str()).ok_or_else(unknown)?;
    let source = Source { file: key_file.or(route.token_file.clone()), ..route.token_source() };
    keys::check_storage(source.file.as_deref()).await?;
    keys::store_token(file, name, &source, &ask::secret(from_stdin, "Token")?).await
}

/// Makes the daemon reload its config. `None` if no daemon did.
async fn reload_daemon(places: &Places) -> Option<Reloaded> {
    print::typed(Client::owner(places).call("reload", json!({})).await.ok()?).ok()
}

pub async fn logout(Logout { name }: Logout, places: &Places, output: Output) -> Result<Exit> {
    let mut file = Editor::open(&places.config).map_err(usage)?;
    let is_selected = |account: &&Account| name.as_ref().map_or(!account.logged_out, |name| account.name == *name);
    let account = match file.config.accounts.iter().filter(is_selected).collect::<Vec<_>>()[..] {
        [account] => account.clone(),
        [] => return Err(usage("there is no such account to log out of")),
        ref several => {
            let names: Vec<_> = several.iter().map(|account| account.name.as_str()).collect();
            return Err(usage(format_args!("name the account: {}", names.join(", "))));
        }
    };
    if account.key_command.is_none() {
        keys::remove(&account.key_source()).await?;
    }
    file.entry("account", &account.name)?.set("logged_out", Some(true));
    file.save()?;
    reload_daemon(places).await;
    output.show(json!({"logged_out": account.name.as_str()}), |_: Value| {
        let what =
            if account.key_command.is_some() { "is no longer asked for" } else { "is removed from this machine" };
        print::out(format_args!("The key of account {} {what}. Its mail stays readable.", account.name));
    })
}
