//! Fills in the templates in `systemd/` and `launchd/` for this machine. The results never hold a secret.

use std::path::Path;

use anyhow::{Context, Result};

use super::needs::{Needs, TEMPORARY_FOLDERS};
use crate::config::Places;

const USER_UNIT: &str = include_str!("../../../../systemd/restante.service");
const SYSTEM_UNIT: &str = include_str!("../../../../systemd/restante-system.service");
const LAUNCH_AGENT: &str = include_str!("../../../../launchd/local.restante.plist");
const MARK: &str = "rewrites this paragraph.";
/// Opens the paragraph of the system unit under which Node.js and the agents' own sandboxes cannot run.
const NOT_FOR_COMMANDS: &str = "# Left out where a route runs a command";
const PRIVATE_TMP: &str = "PrivateTmp=yes";

/// The path and environment with which another program must start restante, so that it uses the same home.
pub struct Launch {
    pub program: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Launch {
    pub fn here(places: &Places) -> Result<Launch> {
        let variables = if *places == Places::in_home(&places.data) {
            vec![("RESTANTE_HOME", path_text(&places.data)?)]
        } else {
            variables_that_are_set(&["XDG_CONFIG_HOME", "XDG_DATA_HOME"])
        };
        Ok(Launch { program: path_text(&std::env::current_exe()?)?, variables })
    }

    /// Adds the environment variables that only the daemon reads. An agent's program needs the tools that it finds
    /// in the user's shell, so a daemon that runs one gets that shell's `PATH`.
    pub fn for_daemon(mut self, runs_commands: bool) -> Launch {
        self.variables.extend(variables_that_are_set(&["RESTANTE_LOG", "SSL_CERT_FILE", "SSL_CERT_DIR"]));
        if runs_commands {
            self.variables.extend(variables_that_are_set(&["PATH", "CLAUDE_CONFIG_DIR", "CODEX_HOME"]));
        }
        self
    }

    pub fn search_path(&self) -> Option<&str> {
        self.variables.iter().find(|(name, _)| *name == "PATH").map(|(_, value)| value.as_str())
    }

    pub fn user_unit(&self) -> String {
        fill(USER_UNIT, self.service_lines())
    }

    /// A system unit that runs as `user`, so that user's commands can reach the daemon.
    pub fn system_unit(&self, user: &str, needs: &Needs) -> Result<String> {
        let mut lines = self.service_lines();
        lines.extend([format!("User={user}"), "ProtectHome=read-only".into()]);
        lines.extend(needs.temporary_path.is_none().then(|| PRIVATE_TMP.to_owned()));
        lines.extend(writable_lines(needs)?);
        let paragraphs =
            SYSTEM_UNIT.split_inclusive("\n\n").filter(|it| !(needs.runs_commands && it.starts_with(NOT_FOR_COMMANDS)));
        Ok(fill(&paragraphs.collect::<String>(), lines))
    }

    fn service_lines(&self) -> Vec<String> {
        let variable = |(name, value): &(&str, String)| format!("Environment={}", quoted(&format!("{name}={value}")));
        let start = format!("ExecStart={} run", quoted(&self.program));
        std::iter::once(start).chain(self.variables.iter().map(variable)).collect()
    }

    pub fn launch_agent(&self, log: &Path) -> Result<String> {
        let variables: String =
            self.variables.iter().map(|(name, value)| format!("<key>{name}</key>{}", plist_string(value))).collect();
        let entries = [
            ("ProgramArguments", format!("<array>{}{}</array>", plist_string(&self.program), plist_string("run"))),
            ("EnvironmentVariables", format!("<dict>{variables}</dict>")),
            ("StandardErrorPath", plist_string(&path_text(log)?)),
        ];
        Ok(fill(LAUNCH_AGENT, entries.map(|(key, value)| format!("  <key>{key}</key>\n  {value}")).into()))
    }
}

/// Whether an installed system unit allows all of `needs`.
pub fn allows(unit: &str, needs: &Needs) -> bool {
    let has = |line: &String| unit.lines().any(|other| other == line);
    writable_lines(needs).is_ok_and(|lines| lines.iter().all(has))
        && !(needs.runs_commands && unit.contains(NOT_FOR_COMMANDS))
}

fn writable_lines(needs: &Needs) -> Result<Vec<String>> {
    let shared = TEMPORARY_FOLDERS.iter().filter(|_| needs.temporary_path.is_some()).map(Path::new);
    // Without the `-`, one folder that has been removed keeps the whole service from starting.
    let line = |path| Ok(format!("ReadWritePaths={}", quoted(&format!("-{}", path_text(path)?))));
    shared.chain(needs.writable.iter().map(AsRef::as_ref)).map(line).collect()
}

/// The environment variables among `names` that are set and not empty.
fn variables_that_are_set(names: &[&'static str]) -> Vec<(&'static str, String)> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    names.iter().filter_map(|&name| Some((name, value(name)?))).collect()
}

pub fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// Replaces the body of the template's marked paragraph with `lines`.
fn fill(file: &str, lines: Vec<String>) -> String {
    let marked = file.find(MARK).expect("each file has a marked paragraph");
    let after = |end: &str| marked + file[marked..].find(end).expect("another paragraph follows the marked one");
    format!("{}\n{}{}", &file[..after("\n")], lines.join("\n"), &file[after("\n\n")..])
}

/// Quotes `word` as a single value in a systemd setting.
fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}

fn plist_string(text: &str) -> String {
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
    fn a_system_unit_lets_a_command_compile_code_and_write_in_its_directory() {
        let needs = |runs_commands| Needs { runs_commands, writable: vec!["/src/shop".into()], temporary_path: None };
        let unit = |runs_commands| launch().system_unit("ann", &needs(runs_commands)).unwrap();
        assert!(unit(false).contains("MemoryDenyWriteExecute") && !unit(true).contains("MemoryDenyWriteExecute"));
        assert!(unit(true).contains("ReadWritePaths=\"-/src/shop\"") && unit(true).contains("ProtectSystem=strict"));
        assert!(allows(&unit(true), &needs(true)) && !allows(&unit(false), &needs(true)));
    }

    #[test]
    fn a_system_unit_has_a_private_tmp_unless_it_needs_a_path_there() {
        let (usual, in_tmp) = (Needs::default(), Needs { temporary_path: Some("/tmp/key".into()), ..Needs::default() });
        let [private, shared] = [&usual, &in_tmp].map(|needs| launch().system_unit("ann", needs).unwrap());
        assert!(private.contains(PRIVATE_TMP) && !private.contains("/tmp"), "{private}");
        assert!(!shared.contains(PRIVATE_TMP) && shared.contains("ReadWritePaths=\"-/tmp\""), "{shared}");
        assert!(allows(&shared, &in_tmp) && !allows(&private, &in_tmp));
    }

    #[test]
    fn paths_stay_text_in_a_plist() {
        let plist = launch().launch_agent(Path::new("/logs/restante.log")).unwrap();
        assert!(plist.contains("<array><string>/my bin/restante</string><string>run</string></array>"));
        assert!(plist.contains("<key>RESTANTE_HOME</key><string>/R&amp;D &lt;100%&gt; \"a\"\nb</string>"));
        assert!(plist.contains("<key>RunAtLoad</key>") && !plist.contains("/usr/local"));
    }
}
