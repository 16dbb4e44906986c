//! Logging in to e2a or SendHQ: one key, which may see several inboxes.

use anyhow::{Context, Result};
use url::Url;

use super::new_inbox::NewInbox;
use crate::{
    cli::{
        shared::{ask, exit::usage, print},
        start::keys::Choice,
    },
    config::{Account, Config},
    mail::{Address, Pattern},
    provider::{self, Identity},
    secrets::Secret,
};

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "gateway")]
pub struct Flags {
    /// A self-hosted server
    #[arg(long)]
    url: Option<Url>,
    /// Let the key travel over plain HTTP to a server that is not on loopback
    #[arg(long)]
    allow_http: bool,
    /// An inbox to mirror, or '*' for all; asked for if the key sees several
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    mailbox: Vec<Pattern>,
    /// Create this inbox, and mirror it; offered if the account has none
    #[arg(long, value_name = "ADDRESS", conflicts_with = "mailbox")]
    create: Option<Address>,
    /// The name that recipients see for the new inbox
    #[arg(long, value_name = "NAME", requires = "create")]
    display_name: Option<String>,
}

/// Asks for what is missing, and checks the key with the provider.
pub async fn check(mut flags: Flags, choice: &Choice, config: &Config) -> Result<(Account, Secret, Identity)> {
    choice.check_storage(choice.candidates(config)).await?;
    let (offered, key) = offered_account(&flags, choice, config)?;
    offered.check().map_err(|error| usage(format_args!("{error} (here: --allow-http)")))?;
    let provider = provider::open(&offered, key.clone())?;
    let mut identity = provider.identity().await.context("the key could not be checked")?;
    let created = match flags.create.take() {
        Some(address) if identity.mailboxes.contains(&address) => Some(address),
        Some(address) => {
            let new = NewInbox { address, name: flags.display_name.take() };
            new.create(offered.provider, &*provider).await?;
            Some(new.address)
        }
        None if identity.mailboxes.is_empty() && identity.administers && flags.mailbox != [Pattern::Anyone] => {
            NewInbox::offer(offered.provider, &*provider).await?
        }
        None => None,
    };
    if let Some(address) = created {
        if !identity.mailboxes.contains(&address) {
            identity.mailboxes.push(address.clone());
        }
        flags.mailbox = vec![Pattern::Exact(address)];
    }
    // A key for other inboxes gets a new account.
    let earlier = choice.earlier(config, |known| {
        (known.provider, &known.url) == (offered.provider, &offered.url)
            && identity.choose(&known.mailboxes).map_or(true, |mailboxes| !mailboxes.is_empty())
    });
    let candidates = [flags.mailbox, earlier.map(|it| it.mailboxes.clone()).unwrap_or_default(), offered.mailboxes];
    let mailboxes = choose_mailboxes(candidates, &identity)?;
    Ok((
        Account { mailboxes, url: offered.url, allow_http: offered.allow_http, ..choice.account(config, earlier)? },
        key,
        identity,
    ))
}

/// Returns the key to log in with, and the account's settings as far as they are known before the provider is asked.
fn offered_account(flags: &Flags, choice: &Choice, config: &Config) -> Result<(Account, Secret)> {
    let named = choice.name.as_ref().and_then(|name| config.account(name.as_str()));
    let mut same_vendor = config.accounts.iter().filter(|account| account.provider == choice.vendor);
    let only = same_vendor.next().filter(|_| choice.name.is_none() && same_vendor.next().is_none());
    let mut account = Account::new(choice.vendor.to_string().parse()?, choice.vendor);
    if let Some(known) = named.or(only) {
        (account.url, account.allow_http) = (known.url.clone(), known.allow_http);
    }

    let mut found = provider::found_account(choice.vendor).map_err(usage)?;
    // A key found in the provider's own config is sent only to the server that was configured with it.
    let is_same_server = flags.url.is_none() || flags.url == found.url;
    let key = match found.key.take().filter(|_| is_same_server && !choice.has_key()) {
        Some(key) if ask::confirm("Use the key that the provider's own tools use on this machine?")? => {
            (account.url, account.mailboxes) = (found.url, found.mailboxes);
            key
        }
        _ => {
            account.url = account.url.or(provider::url_from_env(choice.vendor).map_err(usage)?);
            choice.key("API key")?
        }
    };
    account.url = flags.url.clone().or(account.url);
    account.allow_http |= flags.allow_http;
    Ok((account, key))
}

/// Chooses the inboxes to mirror. The first of these that applies wins: the flags, the account's earlier choice, the
/// choice of the provider's own tools, the only inbox, and asking the user.
fn choose_mailboxes([flags, earlier, found]: [Vec<Pattern>; 3], identity: &Identity) -> Result<Vec<Pattern>> {
    let seen = &identity.mailboxes;
    let list = || seen.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
    let is_seen = |choice: &Pattern| seen.iter().any(|mailbox| choice.matches(mailbox));
    if seen.is_empty() {
        let none = || {
            usage(
                "the key sees no inbox yet; create one with --create ADDRESS, or pass --mailbox '*' to mirror all that come",
            )
        };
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
