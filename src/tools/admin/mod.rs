//! The providers' administration operations as tools: which ones a caller sees, and which account a call is about.

mod mailings;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, LazyLock},
};

use anyhow::{Result, bail};
use futures_util::FutureExt;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::{
    config::{Account, Vendor, edit::Editor},
    mail::{Address, Pattern},
    provider::{
        self, Provider,
        admin::{self, Operation},
    },
    store::{Db, Mailbox},
    tools::{Arguments, Call, Effect, Grant, Tool, ToolError, Tools, Toolset},
};

static BY_VENDOR: LazyLock<BTreeMap<Vendor, Vec<Tool>>> = LazyLock::new(|| {
    let tools = |vendor| {
        let mailings = admin::mailings(vendor).iter().map(mailings::tool);
        admin::operations(vendor).iter().map(tool).chain(mailings).collect()
    };
    Vendor::iter().map(|vendor| (vendor, tools(vendor))).collect()
});

/// The tools that the grant's accounts have and that their keys may use. Providers share some names, and each is listed
/// once.
pub fn tools(tools: &Tools, grant: &Grant) -> Vec<&'static Tool> {
    let (config, mut names) = (tools.config(), HashSet::new());
    let accounts = config.accounts.iter().filter(|account| is_meant(account, grant));
    accounts.flat_map(|account| tools.usable_by(account)).filter(|tool| names.insert(tool.name)).collect()
}

/// Any provider's tool of this name. Calling one that is not offered then says why it is not.
pub fn named(name: &str) -> Option<&'static Tool> {
    BY_VENDOR.values().flatten().find(|tool| tool.name == name)
}

fn is_meant(account: &Account, grant: &Grant) -> bool {
    grant.account.as_ref().is_none_or(|name| name == account.name.as_str())
}

fn has(account: &Account, name: &str) -> bool {
    BY_VENDOR[&account.provider].iter().any(|tool| tool.name == name)
}

fn tool(operation: &'static Operation) -> Tool {
    let read_only = operation.effect == admin::Effect::Read;
    let toolset = match operation.toolset {
        Some(admin::Toolset::Agent) => Toolset::Agent,
        Some(admin::Toolset::Lifecycle) => Toolset::Lifecycle,
        Some(admin::Toolset::Outreach) => Toolset::Outreach,
        Some(admin::Toolset::Metrics) => Toolset::Metrics,
        None => Toolset::Admin,
    };
    Tool {
        name: operation.name,
        description: operation.description,
        effect: match toolset {
            Toolset::Admin => Effect::Administer,
            _ if read_only => Effect::Read,
            _ => Effect::Change,
        },
        toolset,
        read_only,
        destructive: operation.effect == admin::Effect::Destroy,
        idempotent: operation.effect != admin::Effect::Write,
        shows_mail: operation.shows_mail,
        schema: Box::new(move || operation.schema()),
        result_schema: None,
        run: Box::new(move |call, arguments| run(operation, call, arguments).boxed()),
    }
}

async fn run(operation: &'static Operation, call: Call, mut arguments: Arguments) -> Result<Value> {
    let account = match operation.mailbox_argument() {
        Some(argument) => call.fill_in_mailbox(operation.name, argument, &mut arguments).await?,
        None => call.account_for(operation.name)?,
    };
    let mut result = call.administer(&account, operation, arguments).await?;
    if let Some(mailbox) = operation.new_mailbox(&result) {
        result["mirrored"] = call.start_mirroring(&account, mailbox).await.into();
    }
    if operation.changes_mailboxes {
        call.directory.recheck();
    }
    Ok(result)
}

impl Tools {
    /// The scope of an account's key is unknown until the account is open. Until then, the provider does the check.
    fn usable_by(&self, account: &Account) -> impl Iterator<Item = &'static Tool> + use<> {
        let administers = self.directory.account(account.name.as_str()).is_none_or(|open| open.identity.administers);
        BY_VENDOR[&account.provider].iter().filter(move |tool| administers || tool.toolset != Toolset::Admin)
    }

    /// An account with no mailbox chosen is never open, and can be administered all the same.
    async fn provider(&self, account: &Account) -> Result<Arc<dyn Provider>> {
        match self.directory.account(account.name.as_str()) {
            Some(session) => Ok(session.provider.clone()),
            None => {
                let key = account.load_key().await.map_err(|error| ToolError::new("unauthorized", error))?;
                provider::open(account, key)
            }
        }
    }

    pub(in crate::tools) async fn administer(
        &self,
        account: &Account,
        operation: &'static Operation,
        arguments: Arguments,
    ) -> Result<Value> {
        let request = operation.request(arguments).map_err(ToolError::invalid)?;
        let provider = self.provider(account).await?;
        let result = provider.administration().ok_or_else(|| unsupported(operation.name))?.administer(request).await;
        Ok(result.map_err(|fault| ToolError::from_provider(account.provider, &fault))?)
    }

    /// Adds a new mailbox to those that are mirrored, and returns whether that worked. It cannot if the environment
    /// lists the account's mailboxes.
    async fn start_mirroring(&self, account: &Account, mailbox: Address) -> bool {
        if account.mailboxes.iter().any(|choice| choice.matches(&mailbox)) {
            return true;
        }
        if !account.mailboxes.is_empty() {
            let add = || {
                let mut file = Editor::open(&self.places.config)?;
                let mailboxes = [&account.mailboxes[..], &[Pattern::Exact(mailbox)]].concat();
                file.entry("account", &account.name)?.set_list("mailboxes", &mailboxes);
                file.save()
            };
            return account.key.is_none() && add().is_ok();
        }
        let name = account.name.clone();
        // The mailbox exists by now, so a failure here must not fail the call.
        self.store.write(move |tx| tx.expect_mailbox(name.as_str(), &mailbox)).await.is_ok()
    }
}

impl Call {
    /// The one account that can run this tool. Where several can, none is guessed.
    pub(in crate::tools) fn account_for(&self, tool: &str) -> Result<Account> {
        let config = self.config();
        let mut accounts: Vec<_> = config.accounts.iter().filter(|account| is_meant(account, &self.grant)).collect();
        if let (Some(name), true) = (&self.grant.account, accounts.is_empty()) {
            bail!(ToolError::not_found("account", name).remedy("`restante status` lists the accounts."));
        }
        accounts.retain(|account| has(account, tool));
        if accounts.is_empty() {
            bail!(unsupported(tool));
        }
        accounts.retain(|account| self.usable_by(account).any(|open| open.name == tool));
        match accounts[..] {
            [account] => Ok(account.clone()),
            [] => {
                let error = ToolError::new("forbidden", format!("{tool} needs an account's key, not one mailbox's"));
                bail!(error.remedy("Run `restante login` with the account's key."))
            }
            _ => {
                let names: Vec<_> = accounts.iter().map(|account| account.name.as_str()).collect();
                let error = ToolError::invalid(format!("several accounts have {tool}: {}", names.join(", ")));
                bail!(error.remedy("Name one with --account."))
            }
        }
    }

    /// Fills in the mailbox that is meant, and returns its account. An agent reaches only those that are mirrored,
    /// whatever else the key can see.
    async fn fill_in_mailbox(&self, tool: &str, argument: &str, arguments: &mut Arguments) -> Result<Account> {
        let given = serde_json::from_value::<Option<Address>>(arguments.get(argument).cloned().unwrap_or_default());
        let given = given.map_err(|error| ToolError::invalid(format!("`{argument}`: {error}")))?;
        let may_reach_past = given.is_some() && self.grant.owner && self.grant.mailbox.is_none();
        let (scope, id) = (self.scope(given)?, arguments.get("message_id").and_then(Value::as_str).map(str::to_owned));
        let find = move |db: &Db| -> Result<(Mailbox, Option<String>)> {
            // A message id determines the mailbox. A local send id is replaced by the provider's id.
            match id.and_then(|id| scope.message(db, &id).ok()) {
                Some(message) => Ok((db.mailbox(message.mailbox)?, Some(message.summary.id))),
                None => Ok((scope.one(db)?, None)),
            }
        };
        let (mailbox, id) = match self.store.read(find).await {
            Err(_) if may_reach_past => return self.account_for(tool),
            found => found?,
        };
        arguments.insert(argument.to_owned(), mailbox.address.as_str().into());
        arguments.extend(id.map(|id| ("message_id".to_owned(), id.into())));
        match mailbox.account.and_then(|name| self.config().account(&name).cloned()) {
            Some(account) if has(&account, tool) => Ok(account),
            None if may_reach_past => self.account_for(tool),
            _ => bail!(unsupported(tool)),
        }
    }
}

fn unsupported(tool: &str) -> ToolError {
    ToolError::new("unsupported", format!("the provider does not offer {tool}"))
        .remedy("List the tools to see those that exist.")
}
