//! `service` and `connect`, against stand-ins for systemd's commands that record how they are called.

use serde_json::{Value, json};

use crate::support::*;

const UNIT: &str = ".config/systemd/user/restante.service";

fn with_systemd(world: World) -> World {
    require_linux();
    world.program("systemctl", r#"echo "$*" >> "$HOME/calls"; echo "$XDG_RUNTIME_DIR" > "$HOME/runtime""#);
    world.program("loginctl", "echo Linger=no");
    world.program("journalctl", r#"echo "journal $*""#);
    world
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn what_ran_by_hand_keeps_working_as_a_service_and_no_secret_is_in_the_unit() {
    let world = with_systemd(World::new());
    let url = format!("{}/v1/responses", world.agent.url);
    let flags =
        ["--forward", &url, "--forward-token", "the-token", "--allow", "@example.net", "--model", "m", "--http", "0"];
    let install = [&["service", "install"], &flags[..]].concat();
    let refused = world.run(&install);
    assert!(refused.code == 4 && refused.err.contains("--key-file"), "{refused:?}");
    assert!(!world.path(UNIT).exists() && !world.path("restante/config.toml").exists());

    let told = world.ok(&[&install[..], &["--key-file", "keys/key"]].concat());
    assert!(told.contains("loginctl enable-linger"), "{told}");
    assert!(world.read("calls").starts_with("--user daemon-reload\n--user enable restante.service\n"));
    assert!(world.read("calls").ends_with("--user start --no-block restante.service\n"));
    let (unit, config) = (world.read(UNIT), world.read("restante/config.toml"));
    let home = world.path("restante");
    assert!(unit.contains(&format!("ExecStart=\"{BINARY}\" run\nEnvironment=\"RESTANTE_HOME={}\"\n", home.display())));
    assert!(unit.ends_with(include_str!("../../systemd/restante.service").split_once("Type=").unwrap().1));
    for secret in ["the-token", &world.sandbox.account_key()] {
        assert!([&unit, &config, &told].iter().all(|text| !text.contains(secret)));
    }
    world.ok(&["service", "install"]);
    assert_eq!(world.read("restante/config.toml"), config);

    let mut world = world.logged_out();
    world.start();
    assert_eq!(world.decide(mail("friend@example.net", "Hello", "x")).1, "answered");
    let request = world.agent.request(0);
    assert_eq!((request.header("authorization"), &request.body["model"]), ("Bearer the-token", &json!("m")));
    assert!(world.status()["http"].is_string());

    let told = world.ok(&["service", "install", "--forward", &Agent::start().url]);
    assert!(told.contains("Another daemon") && !world.read("restante/config.toml").contains("token_file"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_service_starts_stops_shows_its_log_and_goes() {
    let mut world = with_systemd(World::new().logged_out());
    assert_eq!(world.run(&["service", "start"]).code, 2);
    world.home.env.remove("RESTANTE_HOME");
    world.home.env.insert("XDG_DATA_HOME".into(), world.path("my data").display().to_string());
    assert!(world.ok(&["service", "install"]).contains("no account yet"));
    assert!(world.read(UNIT).contains("/my data\"\n") && !world.read(UNIT).contains("RESTANTE_HOME"));
    assert_eq!(world.ok(&["service", "logs", "-f"]), "journal -n 100 -f --user-unit=restante.service\n");

    world.write("calls", "");
    ["stop", "start", "uninstall"].into_iter().for_each(|verb| drop(world.ok(&["service", verb])));
    let calls = world.read("calls").replace("--user ", "").replace(" restante.service", "");
    assert_eq!(calls, "stop\nstart --no-block\ndisable --now\ndaemon-reload\n");
    assert!(!world.path(UNIT).exists());

    world.program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let ran = world.run(&["service", "install"]);
    assert!(
        ran.code == 1 && ran.err.contains("Failed to connect to bus") && ran.err.contains("restante run"),
        "{ran:?}"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_packaged_unit_that_was_enabled_by_hand_can_be_stopped_and_disabled() {
    let world = with_systemd(World::new().logged_out());
    world.write(".config/systemd/user/default.target.wants/restante.service", "");
    world.ok(&["service", "stop"]);
    world.ok(&["service", "uninstall"]);
    assert!(world.read("calls").starts_with("--user stop restante.service\n--user disable --now restante.service\n"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_system_unit_runs_as_the_user_and_writes_only_its_own_folder() {
    let world = with_systemd(World::new().logged_out());
    world.program("sudo", r#"exec "$@""#);
    world.program("tee", r#"echo "tee $1" >> "$HOME/calls"; /bin/cat > "$HOME/unit""#);
    world.configure(&format!("[[account]]\nname = 'e2a'\nurl = '{}'", world.sandbox.url()));
    assert!(world.run(&["service", "install", "--system"]).err.contains("cannot reach your keychain"));

    world.log_in(&["--name", "e2a"]);
    world.ok(&["service", "install", "--system"]);
    assert!(world.read("calls").starts_with("tee /etc/systemd/system/restante.service\ndaemon-reload\nenable "));
    let unit = world.read("unit");
    assert!(unit.contains(&format!("\nReadWritePaths=\"-{}\"\n\n", world.path("restante").display())), "{unit}");
    assert!(unit.contains("\nUser=") && unit.contains("ProtectSystem=strict") && !unit.contains("LoadCredential"));
    world.ok(&["service", "stop"]);
    assert!(world.read("calls").ends_with("\nstop restante.service\n"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_bridge_starts_a_stopped_service() {
    let mut world = with_systemd(World::new().logged_out());
    assert_eq!(world.bridge(&[]).refused("whoami", json!({}))["code"], "daemon_unavailable");
    assert!(!world.path("calls").exists());

    world.log_in(&[]);
    world.ok(&["service", "install"]);
    world.write("calls", "");
    let mut bridge = world.bridge(&[]);
    bridge.begin("tools/list", json!({}));
    assert!(each(&bridge.finish()["result"]["tools"], "name").contains(&"whoami"), "the list needs no daemon");
    bridge.begin("tools/call", json!({"name": "whoami", "arguments": {}}));
    until("the service to be started", || {
        world.read("calls").contains("start") && world.read("runtime").starts_with("/run/user/")
    });
    world.start_unsynced();
    assert!(bridge.finish()["result"]["structuredContent"]["mailboxes"].is_array());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn each_hosts_entry_works_as_printed() {
    let world = World::running();
    for (host, place) in [
        ("claude-code", "/mcpServers"),
        ("claude-desktop", "/mcpServers"),
        ("cursor", "/mcpServers"),
        ("openclaw", "/mcp/servers"),
        ("codex", "/mcp_servers"),
    ] {
        let text = world.ok(&["connect", host, "--read-only", "--toolsets", "labels,drafts", "--mailbox", MAILBOX]);
        let entry: Value = if host == "codex" { toml::from_str(&text).unwrap() } else { text.parse().unwrap() };
        let entry = &entry.pointer(place).unwrap()["restante"];
        let mut command = std::process::Command::new(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap())).env_clear();
        command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        command.env("HOME", world.path(""));
        let mut session = Mcp::stdio(command);
        assert_eq!(session.call("whoami", json!({}))["agent_email"], MAILBOX);
        let tools = session.tools();
        assert!(each(&tools, "name").contains(&"list_drafts") && !each(&tools, "name").contains(&"send_message"));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_http_entry_has_the_listeners_address_and_token() {
    let mut world = World::new();
    assert!(world.run(&["connect", "http"]).err.contains("--http"));
    world.start_with(&["--http", "0"]);
    let entry =
        world.json(&["connect", "http", "--read-only", "--mailbox", "a+b@sandbox.test", "--toolsets", "labels"]);
    let (entry, status) = (&entry["mcpServers"]["restante"], world.status());
    let query = "read_only=true&mailbox=a%2Bb%40sandbox.test&toolsets=labels";
    assert_eq!(entry["url"], format!("http://{}/mcp?{query}", status["http"].as_str().unwrap()));
    assert_eq!(entry["headers"]["Authorization"], format!("Bearer {}", world.read("restante/http-token")));
    assert_eq!(world.run(&["connect", "http", "--admin"]).code, 2);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn connect_offers_the_service_only_to_a_person() {
    let world = with_systemd(World::new().logged_out());
    assert!(world.run(&["connect", "cursor"]).err.contains("restante service install"));
    for (answer, installs) in [("n", false), ("", true)] {
        let mut terminal = Terminal::run(&world, &["connect", "cursor"]);
        terminal.answer("Install it as a service now?", answer);
        assert_eq!(terminal.process.exit_code(), Some(0));
        assert_eq!(world.path(UNIT).exists(), installs);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_command_is_saved_with_its_path_and_doctor_checks_it_as_the_service_sees_it() {
    let mut world = with_systemd(World::new().logged_out());
    let install = ["service", "install", "--exec", "claude --permission-mode 'accept Edits'", "--directory", "shop"];
    world.write("shop/README", "");
    assert!(world.run(&install).err.contains("claude is not on the PATH"));
    world.program("claude", "exit 1");
    world.ok(&install);
    let config = world.read("restante/config.toml");
    assert!(config.contains(r#"command = ["claude", "--permission-mode", "accept Edits"]"#), "{config}");
    assert!(world.read(UNIT).contains(&format!("Environment=\"PATH={}\"", world.path("bin").display())));
    assert!(world.run(&["doctor"]).out.contains("it can be started"));

    std::fs::create_dir(world.path("moved")).unwrap();
    std::fs::rename(world.path("bin/claude"), world.path("moved/claude")).unwrap();
    world.home.env.insert("PATH".into(), format!("{}:{}", world.path("bin").display(), world.path("moved").display()));
    assert!(world.run(&["doctor"]).out.contains("route default under the service: claude is not on the PATH"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_install_that_fails_says_what_it_has_written() {
    let world = with_systemd(World::new().logged_out());
    world.program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let failed = world.run(&["service", "install", "--forward", &world.agent.url]);
    let names = ["Failed to connect to bus", "restante.service was written", "config.toml"];
    assert!(failed.code == 1 && names.iter().all(|name| failed.err.contains(name)), "{failed:?}");
}
