//! Logging in to a mailbox with IMAP and SMTP.

use std::{net::SocketAddr, str::FromStr};

use anyhow::{Context, Result};

use crate::{
    cli::{
        shared::{ask, exit::usage, print},
        start::keys::Choice,
    },
    config::{self, Account, Auth, CommandLine, Config, Fingerprint, Imap, ImapEntry, KnownHost, Protocol, Server},
    mail::Address,
    provider::{self, Identity},
    secrets::Secret,
};

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "mailserver")]
pub struct Flags {
    /// The mailbox's address
    #[arg(long)]
    address: Option<Address>,
    /// Your own address, from which you will write to the agent
    #[arg(long, value_name = "ADDRESS")]
    owner: Option<Address>,
    /// The IMAP server, such as imaps://imap.example.com; known for the large providers
    #[arg(long, value_name = "SERVER")]
    imap: Option<String>,
    /// The SMTP server, such as smtps://smtp.example.com, or smtp://… for STARTTLS
    #[arg(long, value_name = "SERVER")]
    smtp: Option<String>,
    /// The name to log in with [default: the address]
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// Mirror only this folder, because a person uses the mailbox too
    #[arg(long, value_name = "NAME")]
    folder: Option<String>,
    /// No person uses the mailbox, so the agent may see all of it
    #[arg(long, conflicts_with = "folder")]
    dedicated: bool,
    /// A command that prints the password or token, which is then not stored
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["key_stdin", "key_file"])]
    key_command: Option<CommandLine>,
    /// How to log in [default: password]
    #[arg(long)]
    auth: Option<Auth>,
    /// Trust only the certificate with this fingerprint, for a self-signed server
    #[arg(long, value_name = "sha256:…")]
    certificate: Vec<Fingerprint>,
    /// Believe this server's Authentication-Results, or "microsoft"
    #[arg(long, value_name = "SERVER")]
    trust_results_from: Option<String>,
    /// The resolver for DKIM keys [default: the system's]
    #[arg(long, value_name = "IP[:PORT]", value_parser = config::parse_resolver)]
    dns: Option<SocketAddr>,
}

/// Asks for what is missing, and checks the logins at both servers.
pub async fn check(flags: Flags, choice: &Choice, config: &Config) -> Result<(Account, Secret, Identity)> {
    let stores_key = flags.key_command.is_none();
    if stores_key {
        choice.check_storage(choice.candidates(config)).await?;
    }
    let named = choice.name.as_ref().and_then(|name| config.account(name.as_str())?.imap.as_deref());
    let address = match flags.address.clone().or(named.map(|known| known.address.clone())) {
        Some(address) => address,
        None => asked("The mailbox's address:", "--address", Address::from_str)?,
    };
    let earlier = choice.earlier(config, |known| known.imap.as_ref().is_some_and(|it| it.address == address));
    let known = earlier.and_then(|it| it.imap.as_deref()).filter(|known| known.address == address);
    // The address may show that this is a new account, which has no key file to keep.
    if stores_key {
        choice.check_storage(earlier).await?;
    }
    let mut settings = servers(&flags, address, known)?;

    let keeps_command = !choice.key_stdin && choice.key_file.is_none() && known.is_some();
    let mut key_command = flags.key_command.clone();
    key_command.iter_mut().try_for_each(|command| std::env::current_dir().map(|here| command.resolve(&here)))?;
    let key_command = key_command.or(earlier.filter(|_| keeps_command).and_then(|it| it.key_command.clone()));
    let typed_key = match (&key_command, settings.auth) {
        (Some(_), _) => None,
        (None, Auth::Password) => Some(choice.key("Password")?),
        (None, Auth::Xoauth2) => {
            return Err(usage("a token expires, so xoauth2 needs --key-command to print a current one"));
        }
    };

    let other_than_mailbox = |text: &str| {
        let owner = Address::from_str(text)?;
        anyhow::ensure!(owner != settings.address, "it must differ from the mailbox's address");
        Ok(owner)
    };
    let owner = match flags.owner.clone().or(earlier.and_then(|earlier| earlier.owner.clone())) {
        Some(owner) => owner,
        None => asked("Your own address, from which you will write to the agent:", "--owner", other_than_mailbox)?,
    };
    settings.folder = match (&flags.folder, known) {
        (None, _) if flags.dedicated => None,
        (None, Some(known)) => known.folder.clone(),
        (None, None) => ask_for_folder()?,
        (folder, _) => folder.clone(),
    };

    let advice =
        settings.known_host().and_then(|host| host.results_to_trust).filter(|_| settings.trust_results_from.is_none());
    let (address, mut account) = (settings.address.clone(), choice.account(config, earlier)?.with_imap(settings));
    account.key_file.take_if(|_| key_command.is_some());
    (account.owner, account.key_command) = (Some(owner), key_command);
    account.check().map_err(usage)?;
    let key = match typed_key {
        Some(key) => key,
        None => account.load_key().await.map_err(usage)?,
    };
    let provider = provider::open(&account, key.clone())?;
    let identity = provider.identity().await.context("the IMAP login could not be checked")?;
    provider.transport(&address).check().await.context("the SMTP login could not be checked")?;
    if let Some(server) = advice {
        print::note(format_args!(
            "This provider changes incoming mail, so DKIM cannot prove any sender. Add --trust-results-from {server} \
             to rely on its own check."
        ));
    }
    Ok((account, key, identity))
}

/// Each setting comes from its flag, else from the account's earlier settings, else from the known hosts or the user.
fn servers(flags: &Flags, address: Address, known: Option<&Imap>) -> Result<Imap> {
    let is_well_known = KnownHost::of_domain(address.domain()).is_some();
    let server = |protocol: Protocol, flag: &Option<String>, earlier: Option<&Server>| -> Result<_> {
        match flag.clone().or(earlier.map(Server::to_string)) {
            None if !is_well_known => {
                let question = format!(
                    "Its {} server, such as {protocol}.{}:",
                    protocol.to_string().to_uppercase(),
                    address.domain()
                );
                Ok(Some(asked(&question, &format!("--{protocol}"), |text| Server::parse(text, protocol))?.to_string()))
            }
            given => Ok(given),
        }
    };
    let entry = ImapEntry {
        imap: server(Protocol::Imap, &flags.imap, known.map(|known| &known.imap))?,
        smtp: server(Protocol::Smtp, &flags.smtp, known.map(|known| &known.smtp))?,
        username: flags.username.clone().or(known.map(|known| known.username.clone())),
        auth: flags.auth.or(known.map(|known| known.auth)),
        folder: flags.folder.clone(),
        dns: flags.dns.or(known.and_then(|known| known.dns)),
        trust_results_from: flags
            .trust_results_from
            .clone()
            .or(known.and_then(|known| known.trust_results_from.clone())),
        certificate: known
            .filter(|_| flags.certificate.is_empty())
            .map_or(&flags.certificate, |known| &known.certificates)
            .clone(),
        address: Some(address),
    };
    entry.checked().map_err(usage)
}

/// `None` if no person uses the mailbox.
fn ask_for_folder() -> Result<Option<String>> {
    let yes_or_no = |text: &str| match text.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => anyhow::bail!("answer y or n"),
    };
    let flags = "--dedicated if only the agent uses this mailbox, or --folder if a person does too";
    if !asked("Does a person use this mailbox too? [y/n]", flags, yes_or_no)? {
        return Ok(None);
    }
    print::note(
        "The agent will see one folder and nothing else. Create it, and let a filter move the agent's mail there.",
    );
    let name = |text: &str| Some(text.to_owned()).filter(|name| !name.is_empty()).context("a folder is required");
    asked("The folder:", "--folder", name).map(Some)
}

/// Asks until `parse` takes the answer. Without a terminal, the error names the flag to pass.
fn asked<T>(question: &str, flag: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    if !ask::is_possible() {
        return Err(usage(format_args!("there is no terminal to ask in; pass {flag}")));
    }
    loop {
        match parse(&ask::line(question)?) {
            Ok(value) => return Ok(value),
            Err(error) => print::note(format_args!("{error}")),
        }
    }
}
