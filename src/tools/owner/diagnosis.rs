//! `diagnose`: accounts and routes as the daemon's own process sees them. It opens no WebSocket, fetches and sends no
//! mail, and posts nothing to an endpoint.

use std::{fmt::Display, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::{join, join_all};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::time::timeout;

use crate::{
    agent,
    config::{Account, Config, Places, Route},
    health::{Code, Condition},
    mail::{Address, trust},
    provider::{self, Capabilities, Directory, Identity, Link},
    store::Db,
    time::{MINUTE, Time},
    tools::{Call, Effect, Nothing, Tool},
};

const PROVIDER_DEADLINE: Duration = Duration::from_secs(15);

pub(super) fn tools() -> Vec<Tool> {
    let about = "Check each key, provider, quota, clock, link and forward target, without sending or forwarding mail.";
    vec![Tool::new("diagnose", Effect::Administer, diagnose, about).read_only()]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warn,
    Fail,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    pub fn ok(name: impl Display, detail: impl Display) -> Check {
        Check { name: name.to_string(), status: Verdict::Ok, detail: format!("{detail:#}"), remedy: None }
    }

    pub fn warn(name: impl Display, detail: impl Display, remedy: &str) -> Check {
        Check { status: Verdict::Warn, remedy: Some(remedy.to_owned()), ..Check::ok(name, detail) }
    }

    pub fn fail(name: impl Display, detail: impl Display, remedy: &str) -> Check {
        Check { status: Verdict::Fail, ..Check::warn(name, detail, remedy) }
    }

    fn of(Condition { code, subject, message, remedy, .. }: &Condition) -> Check {
        let check = if code.is_mild() { Check::warn } else { Check::fail };
        check(format!("{code} {subject}"), message, remedy)
    }

    /// Whether this check reports the same problem as the daemon's `condition`.
    fn has_found(&self, condition: &Condition) -> bool {
        self.remedy.as_ref() == Some(&condition.remedy)
            && (!condition.code.is_about_route() || self.name == format!("route {}", condition.subject))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    pub checks: Vec<Check>,
}

async fn diagnose(call: Call, _: Nothing) -> Result<Diagnosis> {
    let mut checks = examine(&call.config(), &call.places, &call.directory).await;
    let conditions = call.health.conditions();
    for mailbox in call.directory.sessions().iter().flat_map(|session| &session.mailboxes) {
        if conditions.iter().all(|condition| condition.subject != mailbox.as_str()) {
            let name = format!("link {mailbox}");
            checks.push(match call.directory.link(mailbox) {
                Link::Live => Check::ok(name, "new mail is announced at once"),
                Link::Polling => Check::ok(name, "mail comes by polling"),
                Link::Offline => Check::warn(name, "it is still connecting", "Look again in a moment."),
            });
        }
    }
    checks.extend(call.store.read(check_owners_mail).await.unwrap_or_default());
    let unfound = conditions.iter().filter(|condition| !checks.iter().any(|check| check.has_found(condition)));
    let unfound: Vec<_> = unfound.map(Check::of).collect();
    checks.extend(unfound);
    Ok(Diagnosis { checks })
}

/// Whether the newest mail from each mailbox's owner was proven to be theirs. No route answers it otherwise.
fn check_owners_mail(db: &Db) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for mailbox in db.mailboxes()?.into_iter().filter(|mailbox| mailbox.account.is_some()) {
        let Some(owner) = &mailbox.owner else { continue };
        let Some(message) = db.recent_mail_from(mailbox.id, owner)? else { continue };
        let (name, evidence, id) =
            (format!("owner {}", mailbox.address), db.evidence(message.key)?, &message.summary.id);
        let grounds = trust::explain(&message.summary, &evidence, &mailbox.address);
        checks.push(match trust::prove(&message.summary, &evidence, &mailbox.address) {
            Ok(_) => Check::ok(name, format_args!("the last mail from {owner} is verified: {grounds}")),
            // Other checks cover these.
            Err(trust::Doubt::NoVerdict | trust::Doubt::NotChecked) => continue,
            Err(doubt) => Check::warn(
                name,
                format_args!("the last mail from {owner} ({id}) is not verified: {grounds}"),
                doubt.remedy(),
            ),
        });
    }
    Ok(checks)
}

/// The checks that any process can make. `open` holds the accounts that this one has open.
pub async fn examine(config: &Config, places: &Places, open: &Directory) -> Vec<Check> {
    let accounts = config.accounts.iter().map(|account| async move {
        let mut checks = Vec::new();
        let failure = check_account(account, config, open, &mut checks).await.err();
        checks.into_iter().chain(failure)
    });
    let routes = config.routes.iter().map(|route| async move {
        let (name, url) = (format!("route {}", route.name), route.target());
        match agent::probe(route, places).await {
            Ok(found) => check_repository(route).unwrap_or_else(|| Check::ok(name, format_args!("{url}: {found}"))),
            Err(error) => {
                let code = if error.is_misconfigured { Code::RouteUnusable } else { Code::EndpointDown };
                Check::fail(name, format_args!("{url}: {error}"), code.remedy())
            }
        }
    });
    let (accounts, routes) = join(join_all(accounts), join_all(routes)).await;
    let none = config.accounts.is_empty().then(|| Check::fail("account", "there is none", Code::NoAccount.remedy()));
    none.into_iter().chain(accounts.into_iter().flatten()).chain(routes).collect()
}

/// A warning if the route's program can be started, but will refuse to work in its directory.
pub fn check_repository(route: &Route) -> Option<Check> {
    agent::lacks_git_repository(route).then(|| {
        Check::warn(
            format_args!("route {}", route.name),
            format_args!(
                "{}: the directory is not in a Git repository, so Codex will fail on every mail",
                route.target()
            ),
            "Run `git init` there, choose another directory, or add --skip-git-repo-check to the command.",
        )
    })
}

/// Stops at the first failure, since the later checks would only repeat it.
async fn check_account(
    account: &Account,
    config: &Config,
    open: &Directory,
    checks: &mut Vec<Check>,
) -> Result<(), Check> {
    let name = |what: &str| format!("{what} {}", account.name);
    let fail = |what: &str, code: Code, detail: &dyn Display| Check::fail(name(what), detail, code.remedy());
    let provider = match (account.load_key().await, open.account(account.name.as_str())) {
        (Ok(key), _) => {
            checks.push(Check::ok(name("key"), format_args!("it is in {}", account.key_source())));
            provider::open(account, key).map_err(|error| fail("provider", Code::ProviderUnreachable, &error))?
        }
        (Err(error), Some(session)) => {
            let detail = format!("the daemon has the key, but would not find it after a restart: {error:#}");
            checks.push(Check::warn(name("key"), detail, Code::KeyUnavailable.remedy()));
            session.provider.clone()
        }
        (Err(error), None) => return Err(fail("key", Code::KeyUnavailable, &error)),
    };

    let answer = timeout(PROVIDER_DEADLINE, provider.identity()).await;
    let answer = answer.map_err(|_| {
        fail(
            "provider",
            Code::ProviderUnreachable,
            &format!("it does not answer within {} s", PROVIDER_DEADLINE.as_secs()),
        )
    })?;
    let identity = answer.map_err(|fault| fail("provider", fault.condition(), &fault.brief()))?;
    checks.push(Check::ok(name("provider"), format_args!("{} accepts the key", account.provider)));
    checks.extend(identity.clock.map(|theirs| check_clock(name("clock"), theirs)));

    let mailboxes =
        identity.choose(&account.mailboxes).map_err(|error| fail("mailboxes", Code::MailboxUnchosen, &error))?;
    if let Some(missing) = identity.missing(&account.mailboxes) {
        return Err(fail("mailboxes", Code::MailboxNotFound, &missing));
    }
    checks.push(Check::ok(name("mailboxes"), mailboxes.iter().map(Address::as_str).collect::<Vec<_>>().join(", ")));
    let refusal = match mailboxes.first() {
        Some(mailbox) => timeout(PROVIDER_DEADLINE, provider.transport(mailbox).check()).await,
        None => Ok(Ok(())),
    };
    checks.push(match refusal {
        Ok(Ok(())) => check_sending(name("sending"), &identity),
        Ok(Err(fault)) => fail("sending", fault.condition(), &fault.brief()),
        Err(_) => fail("sending", Code::ProviderUnreachable, &"the server for sending does not answer"),
    });

    let holds_all = |route: &&Arc<Route>| {
        !Capabilities::of(account.provider).verifies_senders
            && !route.allows_anyone()
            && mailboxes.iter().any(|mailbox| route.covers(mailbox))
    };
    checks.extend(config.routes.iter().filter(holds_all).map(|route| {
        let detail = format!("{} shows no DMARC verdict, so route {} holds all its mail", account.provider, route.name);
        let remedy =
            "Approve each with `restante approve`, or set `allow = [\"*\"]` and `reply = \"review\"` on the route.";
        Check::warn(name("senders"), detail, remedy)
    }));
    Ok(())
}

fn check_clock(name: String, theirs: Time) -> Check {
    let now = Time::now();
    let (gap, way) =
        now.since(theirs).map_or((theirs.since(now).unwrap_or_default(), "behind"), |gap| (gap, "ahead of"));
    if gap < 2 * MINUTE {
        return Check::ok(name, "it agrees with the provider's");
    }
    let remedy = "Turn on network time. Certificates, scheduled sends and signed webhooks depend on it.";
    Check::warn(name, format_args!("it is {} min {way} the provider's", gap.as_secs() / 60), remedy)
}

fn check_sending(name: String, identity: &Identity) -> Check {
    match identity.sending_limits.join("; ") {
        limits if limits.is_empty() => Check::ok(name, "the provider reports no spent quota and no restriction"),
        limits => Check::warn(name, limits, "See the provider's dashboard. Sends that it blocks wait here."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_clock_and_a_spent_quota_are_warnings() {
        let clock = |theirs| check_clock("clock".into(), theirs);
        assert_eq!(clock(Time::now() - MINUTE).status, Verdict::Ok);
        assert_eq!(clock(Time::now() - 10 * MINUTE).detail, "it is 10 min ahead of the provider's");
        assert!(clock(Time::now() + 10 * MINUTE).detail.contains("behind"));

        let identity = Identity { sending_limits: vec!["the quota is spent".into()], ..Identity::default() };
        let check = check_sending("sending".into(), &identity);
        assert_eq!((check.status, check.detail.as_str()), (Verdict::Warn, "the quota is spent"));
    }
}
