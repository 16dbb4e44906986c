//! Creates the first inbox of a gateway account during `login`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    cli::shared::{ask, exit::usage, print},
    config::Vendor,
    mail::Address,
    provider::{Fault, Provider, admin},
};

pub struct NewInbox {
    pub address: Address,
    /// The name that recipients see.
    pub name: Option<String>,
}

impl NewInbox {
    /// Asks for an inbox and creates it, and asks again if the provider refuses the address. `None` if there is no
    /// terminal, or the person wants none.
    pub async fn offer(vendor: Vendor, provider: &dyn Provider) -> Result<Option<Address>> {
        if !ask::is_possible() || !ask::confirm("This account has no inbox yet. Create one?")? {
            return Ok(None);
        }
        print::note(match vendor {
            Vendor::Sendhq => "The address must be at one of the workspace's domains.",
            _ => "Use NAME@agents.e2a.dev at hosted e2a, or a domain that the account has registered.",
        });
        while let Some(new) = NewInbox::ask()? {
            match new.create(vendor, provider).await {
                Ok(()) => return Ok(Some(new.address)),
                Err(error) if error.downcast_ref().is_some_and(Fault::is_transient) => return Err(error),
                Err(refusal) => print::note(print::line(&format!("{refusal:#}"))),
            }
        }
        Ok(None)
    }

    /// `None` if the person gives no address.
    fn ask() -> Result<Option<NewInbox>> {
        let address = loop {
            let answer = ask::line("Its address (empty to stop):")?;
            match answer.parse() {
                Ok(address) => break address,
                Err(_) if answer.is_empty() => return Ok(None),
                Err(error) => print::note(error),
            }
        };
        let name = ask::line("The name that recipients see (may be empty):")?;
        Ok(Some(NewInbox { address, name: Some(name).filter(|name| !name.is_empty()) }))
    }

    pub async fn create(&self, vendor: Vendor, provider: &dyn Provider) -> Result<()> {
        let NewInbox { address, name } = self;
        let run = async |operation: &str, mut arguments: Value| {
            let (operation, administration) = admin::operation(vendor, operation)
                .zip(provider.administration())
                .context("this provider cannot create one")?;
            let mut arguments = arguments.as_object_mut().map(std::mem::take).unwrap_or_default();
            arguments.retain(|_, value| !value.is_null());
            anyhow::Ok(administration.administer(operation.request(arguments)?).await?)
        };
        let created = async {
            if vendor != Vendor::Sendhq {
                return run("create_agent", json!({"email": address, "name": name})).await;
            }
            let domains = run("list_domains", json!({"limit": 100})).await?;
            let mut domains = domains["data"].as_array().into_iter().flatten();
            let domain = domains.find(|domain| domain["name"] == address.domain());
            let domain =
                domain.ok_or_else(|| usage(format_args!("the workspace has no domain {}", address.domain())))?;
            let local_part = address.as_str().rsplit_once('@').map(|(local_part, _)| local_part);
            run("create_inbox", json!({"domain_id": domain["id"], "local_part": local_part, "name": name})).await
        };
        created.await.with_context(|| format!("cannot create the inbox {address}"))?;
        print::note(format_args!("Created {address}."));
        Ok(())
    }
}
