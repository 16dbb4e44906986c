//! The paths of the config, the data and the sockets.

use std::path::{Path, PathBuf};

use anyhow::Context;
use directories::{BaseDirs, ProjectDirs};

#[derive(Clone, Debug, PartialEq)]
pub struct Places {
    pub config: PathBuf,
    /// Holds the mirror, saved attachments and the secrets that we generate.
    pub data: PathBuf,
    /// Holds the sockets and the lock.
    pub run: PathBuf,
}

impl Places {
    /// Uses `RESTANTE_HOME` if it is set, and otherwise the platform's standard folders.
    pub fn find() -> anyhow::Result<Places> {
        if let Some(home) = std::env::var_os("RESTANTE_HOME").filter(|home| !home.is_empty()) {
            return Ok(Places::in_home(&crate::files::resolve(home.as_ref(), &std::env::current_dir()?)));
        }
        let (user, project) = BaseDirs::new()
            .zip(ProjectDirs::from("", "", "restante"))
            .context("cannot find your home folder; set HOME or RESTANTE_HOME")?;
        Ok(Places {
            config: project.config_dir().join("config.toml"),
            data: project.data_dir().to_owned(),
            // This path depends only on HOME, because MCP hosts strip every other variable from the bridge's
            // environment.
            run: user.home_dir().join(".local/state/restante"),
        })
    }

    pub fn in_home(home: &Path) -> Places {
        Places { config: home.join("config.toml"), data: home.to_owned(), run: home.to_owned() }
    }

    pub fn database(&self) -> PathBuf {
        self.data.join("mail.db")
    }

    pub fn attachments(&self) -> PathBuf {
        self.data.join("attachments")
    }

    pub fn http_token(&self) -> PathBuf {
        self.data.join("http-token")
    }

    pub fn console_sessions(&self) -> PathBuf {
        self.data.join("console-sessions.json")
    }

    pub fn webhook_secret(&self) -> PathBuf {
        self.data.join("webhook-secret")
    }

    /// Holds the key from which the codes of the markers in prompts are made.
    pub fn marker_secret(&self) -> PathBuf {
        self.data.join("marker-secret")
    }

    /// Holds the locks of command routes, the ids of their sessions, and the files of a running `text` command.
    pub fn commands(&self) -> PathBuf {
        self.data.join("commands")
    }

    pub fn last_notice(&self) -> PathBuf {
        self.data.join("last-notice.json")
    }

    pub fn mcp_socket(&self) -> PathBuf {
        self.run.join("mcp.sock")
    }

    pub fn control_socket(&self) -> PathBuf {
        self.run.join("control.sock")
    }
}
