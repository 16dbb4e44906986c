//! Keeps what runs in step with the config file. A bad file changes nothing.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    config::{self, Account, Config},
    files,
    health::Code,
    server::http,
    sync::Syncer,
    tools::Tools,
};

/// An editor's save is several events, and the file may be empty between them.
const SETTLE: Duration = Duration::from_millis(150);

pub struct Reloader {
    tools: Arc<Tools>,
    syncer: Syncer,
    publish: watch::Sender<Arc<Config>>,
    accounts: Vec<(Account, AbortOnDropHandle<()>)>,
    http: Option<(SocketAddr, AbortOnDropHandle<()>)>,
    touched: Arc<Notify>,
    watcher: Option<(Vec<PathBuf>, RecommendedWatcher)>,
}

impl Reloader {
    pub async fn start(tools: Arc<Tools>, syncer: Syncer, publish: watch::Sender<Arc<Config>>) -> Result<Reloader> {
        let config = publish.borrow().clone();
        let (accounts, touched) = (Vec::new(), Arc::default());
        let mut reloader = Reloader { tools, syncer, publish, accounts, http: None, touched, watcher: None };
        reloader.apply(config).await?;
        Ok(reloader)
    }

    pub async fn run(mut self) {
        let (mut overrides, health) = (self.tools.overrides.subscribe(), self.tools.health.clone());
        // The file may have changed before it was watched.
        self.touched.notify_one();
        loop {
            let is_asked = tokio::select! {
                Ok(()) = overrides.changed() => true,
                () = self.touched.notified() => {
                    while tokio::time::timeout(SETTLE, self.touched.notified()).await.is_ok() {}
                    overrides.has_changed().unwrap_or_default()
                }
            };
            let loaded = config::load(&self.tools.places, &overrides.borrow_and_update());
            let applied = match loaded {
                // A login can change a token and leave the file as it was.
                Ok(config) if !is_asked && config == **self.publish.borrow() => Ok(()),
                Ok(config) => self.apply(Arc::new(config)).await.inspect(|()| tracing::info!("the config is reloaded")),
                Err(error) => Err(error),
            };
            // An earlier, different mistake is cleared first, so that each new one is logged.
            let message = applied.err().map(|error| format!("{error:#}"));
            health.retain(|condition| {
                condition.code != Code::ConfigInvalid || Some(&condition.message) == message.as_ref()
            });
            if let Some(message) = message {
                health.raise(Code::ConfigInvalid, "config", message);
            }
        }
    }

    async fn apply(&mut self, config: Arc<Config>) -> Result<()> {
        self.listen(config.http).await?;
        self.watch_files(&config);
        self.publish.send_replace(config.clone());

        let health = &self.tools.health;
        health.retain(|condition| !condition.code.is_about_route() || config.route(&condition.subject).is_some());
        let routes = config.routes.clone();
        // If this write fails, health shows it, and the mail of a removed route keeps waiting.
        let _ = self
            .tools
            .store
            .write(move |tx| tx.reconcile_routes(&routes).and_then(|()| tx.make_everything_due()))
            .await;

        let ended: Vec<_> = self.accounts.extract_if(.., |(account, _)| !config.accounts.contains(account)).collect();
        for (account, task) in ended {
            task.abort();
            // The account's mailboxes must be free before its successor asks for them.
            let _ = task.await;
            health.forget(account.name.as_str());
            self.tools.directory.recheck();
        }
        for account in &config.accounts {
            if self.accounts.iter().all(|(running, _)| running != account) {
                let task = AbortOnDropHandle::new(tokio::spawn(self.syncer.clone().run(account.clone())));
                self.accounts.push((account.clone(), task));
            }
        }
        if config.accounts.is_empty() {
            health.raise(Code::NoAccount, "config", "there is no account, so no mail comes or goes");
        } else {
            health.clear(Code::NoAccount, "config");
        }
        Ok(())
    }

    async fn listen(&mut self, address: Option<SocketAddr>) -> Result<()> {
        if address == self.http.as_ref().map(|(address, _)| *address) {
            return Ok(());
        }
        let mut bound = None;
        self.http = match address {
            None => None,
            Some(address) => {
                let (listener, routes) = (http::bind(address).await?, http::routes(self.tools.clone())?);
                tracing::info!("listening on http://{}", bound.insert(listener.local_addr()?));
                let server = http::serve(listener, routes, self.tools.config.clone());
                Some((address, AbortOnDropHandle::new(tokio::spawn(server))))
            }
        };
        *self.tools.http.lock() = bound;
        Ok(())
    }

    /// Watches folders and not files, since editors save by renaming a new file over the old.
    fn watch_files(&mut self, config: &Config) {
        let own = &self.tools.places.config;
        let _ = own.parent().map(files::create_private_dir);
        let named = std::iter::once(own).chain(config.routes.iter().flat_map(|route| &route.instructions_file));
        // A dotfile manager keeps the real file elsewhere, behind a link.
        let paths: Vec<_> = named.flat_map(|path| [Some(path.clone()), path.canonicalize().ok()]).flatten().collect();
        if self.watcher.as_ref().is_some_and(|(watched, _)| *watched == paths) {
            return;
        }
        match watcher(paths.clone(), self.touched.clone()) {
            Ok(watcher) => self.watcher = Some((paths, watcher)),
            Err(error) => tracing::warn!("cannot watch the config ({error}); `restante call reload` reads it again"),
        }
    }
}

fn watcher(paths: Vec<PathBuf>, touched: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let folders: Vec<_> = paths.iter().filter_map(|path| path.parent()).map(Path::to_owned).collect();
    // The mirror may share the folder, and an event for each write to it would cost a tenth of the daemon's time.
    // On Linux it is enough to see a file closed after writing.
    let writes = if cfg!(target_os = "linux") { EventKindMask::ACCESS_CLOSE } else { EventKindMask::MODIFY_DATA };
    let kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME | writes;
    let on_event = move |event: notify::Result<notify::Event>| {
        let is_ours = |changed: &PathBuf| paths.iter().any(|path| path.file_name() == changed.file_name());
        if event.is_ok_and(|event| event.paths.iter().any(is_ours)) {
            touched.notify_one();
        }
    };
    let mut watcher = RecommendedWatcher::new(on_event, notify::Config::default().with_event_kinds(kinds))?;
    folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
    Ok(watcher)
}
