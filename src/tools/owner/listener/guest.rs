//! The account and the route that a `restante listen` client adds to the daemon while it is connected. These are
//! called guests.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::time::timeout;

use crate::{
    config::{Account, Config, Name, Route, Vendor},
    health::{Code, Condition},
    mail::{Address, Pattern},
    store::digest,
    tools::{Call, ToolError},
};

const RELOAD_DEADLINE: Duration = Duration::from_secs(10);

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    pub email: Address,
    /// With `api_url` and `allow_http`, used only if no account serves the mailbox.
    pub api_key: Option<String>,
    pub api_url: Option<String>,
    pub allow_http: Option<bool>,
    pub forward: Option<String>,
    pub forward_token: Option<String>,
    pub model: Option<String>,
    pub allow: Option<Vec<String>>,
    pub conversation_id: Option<String>,
    /// The route gets only what `listen_next` returns.
    pub on_request: Option<bool>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Attached {
    pub route: Option<String>,
}

impl Attach {
    fn account(&self) -> Result<Account> {
        let no_key = || ToolError::new("no_account", format!("there is no key for {}", self.email));
        let key = self.api_key.as_ref().ok_or_else(|| no_key().remedy("Run `restante login`."))?;
        let account = Account {
            key: Some(key.parse()?),
            url: self.api_url.as_deref().map(str::parse).transpose()?,
            allow_http: self.allow_http.unwrap_or_default(),
            mailboxes: vec![Pattern::Exact(self.email.clone())],
            ..Account::new(guest_name(&self.email, None), Vendor::default())
        };
        account.check().map_err(ToolError::invalid)?;
        Ok(account)
    }

    fn route(&self, url: &str) -> Result<Route> {
        let route = Route {
            token: self.forward_token.as_deref().map(str::parse).transpose()?,
            model: self.model.clone(),
            allow: self.allow.as_ref().map(|all| all.iter().map(|one| one.parse()).collect()).transpose()?,
            mailbox: vec![Pattern::Exact(self.email.clone())],
            conversation: self.conversation_id.clone(),
            on_request: self.on_request.unwrap_or_default(),
            ..Route::to_url(guest_name(&self.email, self.conversation_id.as_deref()), url.parse()?)
        };
        route.check().map(|()| route)
    }
}

/// The name is the same from run to run, so that the next listener takes over the mail that this one leaves waiting.
fn guest_name(mailbox: &Address, conversation: Option<&str>) -> Name {
    let hash = digest(&[mailbox.as_str().as_bytes(), conversation.unwrap_or_default().as_bytes()]);
    format!("listen-{:08x}", hash as u32).parse().expect("hex digits make a plain name")
}

pub async fn attach(call: Call, input: Attach) -> Result<Attached> {
    let route = input.forward.as_deref().map(|url| input.route(url)).transpose().map_err(ToolError::invalid)?;
    let route_name = route.as_ref().map(|route| route.name.clone());
    let serving = call.account_serving(&input.email).await?;
    let is_opening = |account: &Account| call.directory.account(account.name.as_str()).is_none();
    let is_guest = match (serving, &input.api_key) {
        // Listeners share a guest account, which stays until the last of them has left.
        (serving, Some(_)) => serving.is_none_or(|name| name == guest_name(&input.email, None)),
        (serving, None) => serving.is_none() && !call.config().accounts.iter().any(is_opening),
    };
    let account = is_guest.then(|| input.account()).transpose()?;
    if account.is_some() && call.overrides.borrow().is_sandbox {
        let error = ToolError::new("sandbox", "the running daemon is a sandbox, which would lose real mail");
        bail!(error.remedy("Stop `restante dev` first."));
    }

    // The check and the addition are one step, or two listeners could both pass the check.
    let is_added = call.overrides.send_if_modified(|overrides| {
        let is_free = overrides.guest_routes.iter().all(|other| Some(&other.name) != route_name.as_ref());
        if is_free {
            overrides.accounts.extend(account.clone());
            overrides.guest_routes.extend(route);
        }
        is_free
    });
    if !is_added {
        let error = ToolError::new("listener_exists", format!("another listener forwards the mail of {}", input.email));
        bail!(error.remedy("Stop it first."));
    }
    let (leaver, leaving_account, leaving_route) = (call.clone(), account.clone(), route_name.clone());
    tokio::spawn(async move {
        leaver.gone.cancelled().await;
        leaver.overrides.send_modify(|overrides| {
            overrides.guest_routes.retain(|route| Some(&route.name) != leaving_route.as_ref());
            if let Some(place) = overrides.accounts.iter().position(|it| Some(it) == leaving_account.as_ref()) {
                overrides.accounts.remove(place);
            }
        });
    });

    let is_in_force = |config: &Arc<Config>| {
        account.as_ref().is_none_or(|account| config.accounts.contains(account))
            && route_name.as_ref().is_none_or(|name| config.route(name.as_str()).is_some())
    };
    if timeout(RELOAD_DEADLINE, call.config.clone().wait_for(is_in_force)).await.is_err() {
        bail!(ToolError::new("config_invalid", "the daemon cannot reload its config").remedy("See `restante status`."));
    }
    Ok(Attached { route: route_name.map(|name| name.to_string()) })
}

impl Call {
    /// The configured account that names this mailbox, or that last served it.
    async fn account_serving(&self, mailbox: &Address) -> Result<Option<Name>> {
        let (config, address) = (self.config(), mailbox.clone());
        let last = self.store.read(move |db| db.mailbox_named(&address)).await?.and_then(|mailbox| mailbox.account);
        let by_name = || config.accounts.iter().find(|it| it.mailboxes.contains(&Pattern::Exact(mailbox.clone())));
        Ok(last.and_then(|name| config.account(&name)).or_else(by_name).map(|account| account.name.clone()))
    }

    /// Fails if the key or mailbox is wrong when the listener starts. Once it has been online, the same errors count as
    /// an outage.
    pub(super) async fn check_link(&self, mailbox: &Address, was_online: bool) -> Result<()> {
        let conditions = self.health.conditions();
        let account = if conditions.is_empty() { None } else { self.account_serving(mailbox).await? };
        let Some(account) = account else { return Ok(()) };
        for Condition { code, subject, message, remedy, .. } in conditions {
            let code = match code {
                _ if subject != account.as_str() && subject != mailbox.as_str() => continue,
                Code::KeyRejected | Code::KeyUnavailable if !was_online => "unauthorized",
                Code::MailboxNotFound if !was_online && account == guest_name(mailbox, None) => "not_found",
                // Two listeners with mirrors of their own would each forward every message.
                Code::SocketReplaced if account == guest_name(mailbox, None) => {
                    let error = ToolError::new("listener_replaced", "another listener took this mailbox's socket");
                    bail!(error.remedy("Stop the other one if this one should win."));
                }
                _ => continue,
            };
            bail!(ToolError::new(code, message).remedy(remedy));
        }
        Ok(())
    }
}
