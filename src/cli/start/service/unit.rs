//! The files in `systemd/` and `launchd/`, filled in for this machine. No secret ever goes into one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::Places;

const USER_UNIT: &str = include_str!("../../../../systemd/restante.service");
const SYSTEM_UNIT: &str = include_str!("../../../../systemd/restante-system.service");
const LAUNCH_AGENT: &str = include_str!("../../../../launchd/local.restante.plist");
const MARK: &str = "rewrites this paragraph.";

/// How another program starts this one so that it finds the same files.
pub struct Launch {
    pub program: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Launch {
    pub fn here(places: &Places) -> Result<Launch> {
        let variables = if *places == Places::in_home(&places.data) {
            vec![("RESTANTE_HOME", text(&places.data)?)]
        } else {
            set_among(&["XDG_CONFIG_HOME", "XDG_DATA_HOME"])
        };
        Ok(Launch { program: text(&std::env::current_exe()?)?, variables })
    }

    /// Adds what only a daemon reads.
    pub fn for_daemon(mut self) -> Launch {
        self.variables.extend(set_among(&["RESTANTE_LOG", "SSL_CERT_FILE", "SSL_CERT_DIR"]));
        self
    }

    pub fn user_unit(&self) -> String {
        fill(USER_UNIT, self.service_lines())
    }

    /// It runs as `user`, whose commands then work as ever, and can write nowhere but in `folders`.
    pub fn system_unit(&self, user: &str, folders: &[PathBuf]) -> Result<String> {
        let mut lines = self.service_lines();
        lines.extend([format!("User={user}"), "ProtectHome=read-only".into()]);
        for folder in folders {
            lines.push(format!("ReadWritePaths={}", quoted(&text(folder)?)));
        }
        Ok(fill(SYSTEM_UNIT, lines))
    }

    fn service_lines(&self) -> Vec<String> {
        let variable = |(name, value): &(&str, String)| format!("Environment={}", quoted(&format!("{name}={value}")));
        let start = format!("ExecStart={} run", quoted(&self.program));
        std::iter::once(start).chain(self.variables.iter().map(variable)).collect()
    }

    pub fn launch_agent(&self, log: &Path) -> Result<String> {
        let variables: String =
            self.variables.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
        let entries = [
            ("ProgramArguments", format!("<array>{}{}</array>", string(&self.program), string("run"))),
            ("EnvironmentVariables", format!("<dict>{variables}</dict>")),
            ("StandardErrorPath", string(&text(log)?)),
        ];
        Ok(fill(LAUNCH_AGENT, entries.map(|(key, value)| format!("  <key>{key}</key>\n  {value}")).into()))
    }
}

fn set_among(names: &[&'static str]) -> Vec<(&'static str, String)> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    names.iter().filter_map(|&name| Some((name, value(name)?))).collect()
}

pub fn text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("the path {} is not UTF-8", path.display()))
}

fn fill(file: &str, lines: Vec<String>) -> String {
    let marked = file.find(MARK).expect("each file has a marked paragraph");
    let after = |end: &str| marked + file[marked..].find(end).expect("another paragraph follows the marked one");
    format!("{}\n{}{}", &file[..after("\n")], lines.join("\n"), &file[after("\n\n")..])
}

/// One word of a systemd setting.
fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch() -> Launch {
        Launch { program: "/my bin/restante".into(), variables: vec![("RESTANTE_HOME", "/R&D <100%> \"a\"\nb".into())] }
    }

    #[test]
    fn paths_stay_one_word_in_a_unit() {
        let unit = launch().user_unit();
        let expected = r#"ExecStart="/my bin/restante" run
Environment="RESTANTE_HOME=/R&D <100%%> \"a\"\nb"

Type=notify"#;
        assert!(unit.contains(expected) && !unit.contains(".cargo"), "{unit}");
    }

    #[test]
    fn paths_stay_text_in_a_plist() {
        let plist = launch().launch_agent(Path::new("/logs/restante.log")).unwrap();
        assert!(plist.contains("<array><string>/my bin/restante</string><string>run</string></array>"));
        assert!(plist.contains("<key>RESTANTE_HOME</key><string>/R&amp;D &lt;100%&gt; \"a\"\nb</string>"));
        assert!(plist.contains("<key>RunAtLoad</key>") && !plist.contains("/usr/local"));
    }
}
