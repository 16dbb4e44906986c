//! Reports a route whose program cannot be started, or whose instructions leave no room for mail, without waiting for
//! mail to show it.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    agent::{self, Budget},
    config::{Live, Places},
    health::{Code, Health},
};

const RECHECK: Duration = Duration::from_secs(10);

pub async fn watch_settings(mut config: Live, health: Health, places: Places) {
    loop {
        let mut unproven = config.borrow_and_update().routes.clone();
        for (route, advice) in unproven.iter().filter_map(|route| Some((route, route.advice_on_root_url()?))) {
            tracing::warn!(
                "route {} is taken for a webhook, whose answers are not mailed; for a model server, {advice}",
                route.name
            );
        }
        unproven.retain(|route| route.runs_a_command() || (route.has_agent() && Budget::is_tight_for(route)));
        health.retain(|it| {
            it.code != Code::RouteUnusable || unproven.iter().any(|route| route.name.as_str() == it.subject)
        });
        loop {
            for route in std::mem::take(&mut unproven) {
                match agent::probe(&route, &places).await {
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
