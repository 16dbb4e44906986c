//! The console over HTTP: who may sign in, and what a session can do.

use std::{fs, net::TcpListener};

use reqwest::{Method, RequestBuilder, Response};
use restante::net::{self, Proxy};
use serde_json::{Value, json};
use url::Url;

use crate::support::*;

const GUARDED: [(Method, &str); 4] =
    [(Method::POST, "call"), (Method::POST, "attachment"), (Method::GET, "changes"), (Method::DELETE, "session")];

struct Link(Url);

impl Link {
    fn new(home: &Home, flags: &[&str]) -> Link {
        Link(home.ok(&[&["console", "--no-open"], flags].concat()).trim().parse().unwrap())
    }

    fn key(&self) -> &str {
        self.0.fragment().unwrap().strip_prefix("key=").unwrap()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        net::client(&self.0, Proxy::Never).unwrap().request(method, self.0.join(path).unwrap())
    }

    fn api(&self, method: Method, name: &str, secret: &str) -> RequestBuilder {
        self.request(method, &format!("/console/api/{name}")).bearer_auth(secret)
    }

    fn sign_in(&self) -> String {
        let response = send(self.api(Method::POST, "session", self.key()));
        assert!(!response.headers().contains_key("set-cookie"));
        body(response)["session"].as_str().unwrap().to_owned()
    }

    fn call(&self, session: &str, tool: &str, arguments: Value) -> RequestBuilder {
        self.api(Method::POST, "call", session).json(&json!({"tool": tool, "arguments": arguments}))
    }
}

fn send(request: RequestBuilder) -> Response {
    RUNTIME.block_on(async { request.timeout(PATIENCE).send().await }).unwrap()
}

fn body(response: Response) -> Value {
    RUNTIME.block_on(response.json()).unwrap()
}

#[test]
fn a_link_works_once_and_its_session_has_the_owners_grant() {
    let world = World::answering("");
    let (held, _) = world.decide(mail(STRANGER, "A favour", "Please?"));
    let link = Link::new(&world, &[]);
    let session = link.sign_in();

    let again = send(link.api(Method::POST, "session", link.key()));
    assert_eq!(again.status(), 401);
    assert_eq!(body(again)["remedy"], "Run `restante console` for a new link.");
    assert_eq!(body(send(link.call(&session, "approve", json!({"ids": [held]}))))["decided"], json!([held]));
    assert_eq!(world.outcome(&held), "answered");
    assert!(!world.log().contains(link.key()) && !world.log().contains(&session));

    assert_eq!(send(link.api(Method::DELETE, "session", &session)).status(), 204);
    assert_eq!(send(link.call(&session, "get_status", json!({}))).status(), 401);
}

#[test]
fn the_agents_token_and_tools_do_not_open_the_console() {
    let home = Home::new();
    let _daemon = home.daemon(&["--http", "127.0.0.1:0"]);
    let link = Link::new(&home, &[]);
    assert_eq!(home.status()["http"], link.0.authority());

    let token = fs::read_to_string(home.http_token()).unwrap();
    assert_eq!(send(link.api(Method::POST, "session", &token)).status(), 401);
    for secret in [token.as_str(), link.key(), ""] {
        for (method, name) in GUARDED {
            assert_eq!(send(link.api(method, name, secret).json(&json!({}))).status(), 401, "{name}");
        }
    }
    assert_eq!(home.mcp().refused("open_console", json!({}))["code"], "forbidden");

    let session = link.sign_in();
    assert_eq!(send(link.request(Method::POST, "/mcp").bearer_auth(&session)).status(), 401);
    assert_eq!(send(link.api(Method::POST, "session", &session)).status(), 401);
}

#[test]
fn other_sites_cannot_post_to_or_frame_the_console_and_a_tunnel_can_reach_it() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    let link = Link::new(&home, &[]);
    let session = link.sign_in();
    let status = |headers: &[(&str, &str)]| {
        let request = link.call(&session, "get_status", json!({}));
        send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).status()
    };
    for origin in ["https://example.com", "http://127.0.0.1:1", "null"] {
        assert_eq!(status(&[("origin", origin)]), 403, "{origin}");
    }
    assert_eq!(status(&[("host", "example.com"), ("origin", "http://example.com")]), 403);
    assert_eq!(status(&[("host", "localhost:9000"), ("origin", "http://localhost:9000")]), 200);

    let page = send(link.request(Method::GET, "/console"));
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe"));
    for path in ["/mcp", "/metrics", "/console/..%2Fapi.rs"] {
        assert_eq!(send(link.request(Method::GET, path)).status(), 404, "{path}");
    }
}

#[test]
fn every_file_of_the_page_is_served_with_its_type() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    let link = Link::new(&home, &[]);
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/server/console/page")).unwrap() {
        let file = file.unwrap();
        let name = file.file_name().into_string().unwrap();
        let path = if name == "index.html" { "/console".to_owned() } else { format!("/console/{name}") };
        let response = send(link.request(Method::GET, &path));
        let kind = name.rsplit('.').next().unwrap().replace("js", "javascript");
        assert!(response.headers()["content-type"].to_str().unwrap().contains(&kind), "{name}");
        assert_eq!(RUNTIME.block_on(response.bytes()).unwrap(), fs::read(file.path()).unwrap(), "{name}");
    }
}

#[test]
fn a_bad_call_is_told_its_cause() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    let link = Link::new(&home, &[]);
    let session = link.sign_in();
    for (request, cause) in [
        (link.call(&session, "nonsense", json!({})), "there is no tool"),
        (link.call(&session, "list_messages", json!({"limit": "many"})), "limit"),
        (link.api(Method::POST, "call", &session).json(&json!({})), "missing field `tool`"),
        (link.api(Method::POST, "call", &session).body("tool=reload"), "application/json"),
    ] {
        let response = send(request);
        assert_eq!(response.status(), 422);
        let error = body(response);
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[test]
fn changes_are_streamed_until_the_session_ends() {
    let world = World::running();
    world.until_idle();
    let link = Link::new(&world, &[]);
    let session = link.sign_in();
    let mut changes = send(link.api(Method::GET, "changes", &session));
    let mut next = || RUNTIME.block_on(changes.chunk()).unwrap();
    assert_eq!(next().unwrap(), "open\n");

    world.receive(mail(OWNER, "News", "x"));
    while next().unwrap() != "mail\n" {}
    send(link.api(Method::DELETE, "session", &session));
    while next().is_some() {}
}

#[test]
fn a_large_attachment_comes_as_bytes_that_no_browser_would_render() {
    let world = World::running();
    let page = "<p>a line of a page</p>\r\n".repeat(20_000);
    let headers = ["Content-Type: text/html", "Content-Disposition: attachment; filename=page.html"];
    let id = world.receive(raw_mail(OWNER, &headers, &page));
    let link = Link::new(&world, &[]);

    let wanted = json!({"message_id": id, "attachment_index": 0});
    let response = send(link.api(Method::POST, "attachment", &link.sign_in()).json(&wanted));
    assert_eq!(response.headers()["content-type"], "application/octet-stream");
    assert!(RUNTIME.block_on(response.bytes()).unwrap() == page);
}

#[test]
fn the_listener_is_reused_and_a_taken_port_is_named() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    let first = Link::new(&home, &[]);
    let port = first.0.port().unwrap().to_string();
    for link in [Link::new(&home, &[]), Link::new(&home, &["--port", &port])] {
        assert!(link.0.origin() == first.0.origin() && link.key() != first.key());
    }
    assert_eq!(home.json(&["console", "--no-open"])["address"], first.0.authority());

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let ran = home.run(&["console", "--port", &address.port().to_string()]);
    assert!(ran.code != 0 && ran.err.contains(&format!("cannot listen on {address}")), "{ran:?}");
}

#[test]
fn the_browser_gets_a_private_file_and_not_the_link() {
    let mut home = Home::new();
    home.env.insert("DISPLAY".into(), ":none".into());
    for opener in ["xdg-open", "open"] {
        home.program(opener, r#"echo "$@" > "$HOME/opened""#);
    }
    let _daemon = home.daemon(&[]);

    let url = home.ok(&["console"]);
    let read = || fs::read_to_string(home.path("opened")).ok().filter(|line| line.ends_with('\n'));
    let arguments = eventually("the opener to run", read);
    assert!(fs::read_to_string(arguments.trim()).unwrap().contains(url.trim()));
    assert_eq!(home.mode(arguments.trim()), 0o600);
}

#[test]
fn a_session_and_its_port_outlast_a_restart_until_the_session_is_revoked() {
    let home = Home::new();
    let daemon = home.daemon(&[]);
    let (link, other_link) = (Link::new(&home, &[]), Link::new(&home, &[]));
    let phone = link.api(Method::POST, "session", link.key()).header("user-agent", "Mozilla/5.0 (iPhone) Safari/604.1");
    let (phone, laptop) = (body(send(phone)), other_link.sign_in());
    let token = phone["session"].as_str().unwrap();
    let status = |token: &str| send(link.call(token, "get_status", json!({}))).status();

    let file = "restante/console-sessions.json";
    assert_eq!(home.mode(file), 0o600);
    assert!(!home.read(file).contains(token));
    drop(daemon);
    let daemon = home.daemon(&[]);
    assert_eq!(Link::new(&home, &[]).0.origin(), link.0.origin());
    assert_eq!(status(token), 200);

    assert!(home.ok(&["console", "--sessions"]).contains("Safari on iPhone"));
    assert_eq!(home.mcp().refused("revoke_console_session", json!({"all": true}))["code"], "forbidden");
    assert_ne!(home.run(&["console", "--revoke", "nonsense"]).code, 0);
    home.ok(&["console", "--revoke", phone["id"].as_str().unwrap()]);
    drop(daemon);
    let _daemon = home.daemon(&[]);
    let unused = Link::new(&home, &[]);
    assert_eq!([status(token), status(&laptop)], [401, 200]);

    home.ok(&["console", "--revoke", "all"]);
    assert_eq!(status(&laptop), 401);
    assert_eq!(send(unused.api(Method::POST, "session", unused.key())).status(), 401);
}

#[test]
fn a_damaged_sessions_file_does_not_stop_the_daemon() {
    let home = Home::new();
    drop(home.daemon(&[]));
    home.write("restante/console-sessions.json", "[{");
    let _daemon = home.daemon(&[]);
    Link::new(&home, &[]).sign_in();
    assert!(home.log().contains("no browser is signed in"));
}

#[test]
fn a_listed_proxy_reaches_the_console_and_nothing_else() {
    let home = Home::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    home.configure(&format!(
        "http = '127.0.0.1:{port}'\n[console]\nport = {port}\nhosts = ['Box.test', 'b.test:8443']"
    ));
    let _daemon = home.daemon(&[]);
    let link = Link::new(&home, &[]);
    let session = link.sign_in();
    assert!(home.json(&["console"])["proxy_urls"][0].as_str().unwrap().starts_with("https://box.test/console#key="));

    for (host, origin, expected) in [
        ("box.test", "https://box.test", 200),
        ("127.0.0.1", "https://box.test", 200),
        ("b.test", "https://b.test:8443", 200),
        ("b.test", "https://b.test", 403),
        ("box.test", "http://box.test", 403),
        ("box.test", "https://other.test", 403),
        ("other.test", "https://box.test", 403),
        ("a.box.test", "https://a.box.test", 403),
    ] {
        let request = link.call(&session, "get_status", json!({})).header("host", host).header("origin", origin);
        assert_eq!(send(request).status(), expected, "{host} from {origin}");
    }
    for path in ["/mcp", "/metrics", "/readyz"] {
        assert_eq!(send(link.request(Method::GET, path).header("host", "box.test")).status(), 403, "{path}");
    }
}

#[test]
fn a_proxy_host_must_be_one_plain_name() {
    for host in ["https://box.test", "*.test", "box.test/console", ""] {
        let error = restante::config::parse(&format!("[console]\nhosts = ['{host}']"), "/".as_ref()).unwrap_err();
        assert!(error.to_string().contains("a host is one name"), "{error}");
    }
}
