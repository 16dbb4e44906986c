//! Reports a route whose instructions leave no room for mail, without waiting for mail to show it.

use std::{path::PathBuf, time::Duration};

use tokio::time::timeout;

use crate::{
    agent::{self, Budget},
    config::Live,
    health::{Code, Health},
};

const RECHECK: Duration = Duration::from_secs(10);

pub async fn watch_instructions(mut config: Live, health: Health, webhook_secret: PathBuf) {
    loop {
        let mut unproven = config.borrow_and_update().routes.clone();
        unproven.retain(|route| route.has_agent() && Budget::is_tight_for(route));
        health.retain(|it| {
            it.code != Code::RouteUnusable || unproven.iter().any(|route| route.name.as_str() == it.subject)
        });
        loop {
            for route in std::mem::take(&mut unproven) {
                match agent::probe(&route, &webhook_secret).await {
                    Ok(_) => health.clear(Code::RouteUnusable, route.name.as_str()),
                    Err(cause) => {
                        if cause.is_misconfigured {
                            health.raise(Code::RouteUnusable, route.name.as_str(), cause);
                        }
                        unproven.push(route);
                    }
                }
            }
            match timeout(if unproven.is_empty() { Duration::MAX } else { RECHECK }, config.changed()).await {
                Ok(Ok(())) => break,
                Ok(Err(_)) => return,
                Err(_) => {}
            }
        }
    }
}
