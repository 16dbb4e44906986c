//! `restante login` and `logout`. Both work without the daemon, and make it reload if it is running.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use url::Url;

use super::keys;
use crate::{
    cli::shared::{
        ask,
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
    },
    config::{Account, Name, Places, Vendor, edit::Editor},
    mail::{Address, Pattern},
    provider::{self, Capabilities, Identity},
    secrets::{Secret, Source},
};

#[derive(clap::Args)]
pub struct Login {
    /// Who issued the key
    #[arg(long, default_value_t)]
    provider: Vendor,
    /// A self-hosted server
    #[arg(long)]
    url: Option<Url>,
    /// Let the key travel over plain HTTP to a server that is not on loopback
    #[arg(long)]
    allow_http: bool,
    /// The account's name in the config [default: the provider's]
    #[arg(long, visible_alias = "account")]
    name: Option<Name>,
    /// An inbox to mirror, or '*' for all; asked for if the key sees several
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    mailbox: Vec<Pattern>,
    /// Read the key from standard input
    #[arg(long)]
    key_stdin: bool,
    /// Keep the key in this 0600 file, and not in the keychain
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// Store the token of this route's endpoint, and not an account's key
    #[arg(long, value_name = "NAME", conflicts_with_all = ["provider", "url", "name", "mailbox"])]
    route: Option<Name>,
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
        let route = file
            .config
            .route(name.as_str())
            .ok_or_else(|| usage(format_args!("the config has no route named {name}")))?;
        let source = Source { file: key_file.or(route.token_file.clone()), ..route.token_source() };
        let place = keys::store_token(&mut file, name, &source, &ask::secret(args.key_stdin, "Token")?).await?;
        file.save()?;
        reload_daemon(places).await;
        return output.show(json!({"route": name.as_str(), "stored_in": place}), |_: Value| {
            print::out(format_args!("The token is in {place}."))
        });
    }

    let (mut account, key) = offered_account(&args, &file, key_file.as_deref())?;
    account.check().map_err(|error| usage(format_args!("{error} (here: --allow-http)")))?;
    let identity = provider::open(&account, key.clone())?.identity().await.context("the key could not be checked")?;
    let earlier = earlier_entry(&file, &args, &account, &identity).cloned();
    account.name = args
        .name
        .clone()
        .or(earlier.as_ref().map(|a| a.name.clone()))
        .map_or_else(|| unused_name(&file, args.provider), Ok)?;
    account.key_file = key_file.or(earlier.as_ref().and_then(|earlier| earlier.key_file.clone()));
    let candidates =
        [args.mailbox, earlier.map(|earlier| earlier.mailboxes).unwrap_or_default(), account.mailboxes.clone()];
    account.mailboxes = choose_mailboxes(candidates, &identity)?;

    let place = keys::store_account(&mut file, &account, &key).await?;
    file.save()?;
    let is_running = reload_daemon(places).await;

    let mailboxes = identity.choose(&account.mailboxes)?;
    let done =
        json!({"account": account.name.as_str(), "owner": identity.owner, "mailboxes": mailboxes, "stored_in": place});
    output.show(done, |_: Value| {
        let list = mailboxes.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
        print::out(format_args!("Account {} mirrors {list}. Its key is in {place}.", account.name));
        if !Capabilities::of(account.provider).verifies_senders {
            print::out("This provider shows no DMARC verdict: a route holds its mail unless it allows \"*\".");
        }
        print::out(if is_running {
            "The running daemon has it."
        } else {
            "Next: `restante run`, or `restante service install`."
        });
    })
}

/// Returns the key to log in with, and the account's settings as far as they are known before the provider is asked.
fn offered_account(args: &Login, file: &Editor, key_file: Option<&std::path::Path>) -> Result<(Account, Secret)> {
    let named = args.name.as_ref().and_then(|name| file.config.account(name.as_str()));
    let mut same_vendor = file.config.accounts.iter().filter(|account| account.provider == args.provider);
    let only = same_vendor.next().filter(|_| args.name.is_none() && same_vendor.next().is_none());
    let mut account = Account::new(args.provider.to_string().parse()?, args.provider);
    if let Some(known) = named.or(only) {
        (account.url, account.allow_http) = (known.url.clone(), known.allow_http);
    }

    let mut found = provider::found_account(args.provider).map_err(usage)?;
    let in_file =
        key_file.filter(|path| !args.key_stdin && path.exists()).map(crate::secrets::read_private).transpose()?;
    // A key found in the provider's own config is sent only to the server that was configured with it.
    let is_same_server = args.url.is_none() || args.url == found.url;
    let key = match found.key.take().filter(|_| is_same_server && !args.key_stdin && in_file.is_none()) {
        Some(key) if ask::confirm("Use the key that the provider's own tools use on this machine?")? => {
            (account.url, account.mailboxes) = (found.url, found.mailboxes);
            key
        }
        _ => {
            account.url = account.url.or(provider::url_from_env(args.provider).map_err(usage)?);
            in_file.map_or_else(|| ask::secret(args.key_stdin, "API key"), Ok)?
        }
    };
    account.url = args.url.clone().or(account.url);
    account.allow_http |= args.allow_http;
    Ok((account, key))
}

/// The account in the config that this login replaces, if any. A key for other inboxes gets a new account.
fn earlier_entry<'a>(file: &'a Editor, args: &Login, account: &Account, identity: &Identity) -> Option<&'a Account> {
    let is_renewed = |known: &&Account| match &args.name {
        Some(name) => known.name == *name,
        None => {
            (known.provider, &known.url) == (account.provider, &account.url)
                && identity.choose(&known.mailboxes).map_or(true, |mailboxes| !mailboxes.is_empty())
        }
    };
    file.config.accounts.iter().find(is_renewed)
}

fn unused_name(file: &Editor, vendor: Vendor) -> Result<Name> {
    let mut names = std::iter::once(vendor.to_string()).chain((2..).map(|number| format!("{vendor}-{number}")));
    names.find(|name| file.config.account(name).is_none()).unwrap_or_default().parse()
}

/// Chooses the inboxes to mirror. The first of these that applies wins: the flags, the account's earlier choice, the
/// choice of the provider's own tools, the only inbox, and asking the user.
fn choose_mailboxes([flags, earlier, found]: [Vec<Pattern>; 3], identity: &Identity) -> Result<Vec<Pattern>> {
    let seen = &identity.mailboxes;
    let list = || seen.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
    let is_seen = |choice: &Pattern| seen.iter().any(|mailbox| choice.matches(mailbox));
    if seen.is_empty() {
        let none = || usage("the key sees no inbox yet; make one, or pass --mailbox '*' to mirror all that come");
        return Some(flags).filter(|flags| *flags == [Pattern::Anyone]).ok_or_else(none);
    }
    if let Some(unseen) = flags.iter().find(|choice| !is_seen(choice)) {
        return Err(usage(format_args!("the key sees no inbox {unseen}; it sees {}", list())));
    }
    if let Some(choice) =
        [flags, earlier, found].into_iter().find(|choice| !choice.is_empty() && choice.iter().all(is_seen))
    {
        return Ok(choice);
    }
    if let [only] = &seen[..] {
        return Ok(vec![Pattern::Exact(only.clone())]);
    }
    if !ask::is_possible() {
        return Err(usage(format_args!(
            "the key sees several inboxes ({}); choose with --mailbox, or '*' for all",
            list()
        )));
    }
    print::note("Mirroring an inbox marks its mail read at the provider, and takes its WebSocket.");
    for (number, mailbox) in (1..).zip(seen) {
        print::note(format_args!("  {number}. {mailbox}"));
    }
    loop {
        let answer = ask::line("Which inboxes? (numbers or addresses, or * for all)")?;
        let choice = |word: &str| match word.parse::<usize>() {
            Ok(number) => seen.get(number.wrapping_sub(1)).cloned().map(Pattern::Exact),
            Err(_) => word.parse().ok().filter(is_seen),
        };
        let chosen: Option<Vec<_>> = answer.split([',', ' ']).filter(|word| !word.is_empty()).map(choice).collect();
        if let Some(chosen) = chosen.filter(|chosen| !chosen.is_empty()) {
            return Ok(chosen);
        }
    }
}

/// Makes the daemon reload its config. Returns false if no daemon did.
async fn reload_daemon(places: &Places) -> bool {
    Client::owner(places).call("reload", json!({})).await.is_ok()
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
    keys::remove(&account.key_source()).await?;
    file.entry("account", &account.name)?.set("logged_out", Some(true));
    file.save()?;
    reload_daemon(places).await;
    output.show(json!({"logged_out": account.name.as_str()}), |_: Value| {
        print::out(format_args!(
            "The key of account {} is removed from this machine. Its mail stays readable.",
            account.name
        ));
    })
}
