//! Headless Chromium, driven through the `chromedriver` on PATH.

use std::{fs, process::Command};

use reqwest::Method;
use restante::net::{self, Proxy};
use serde_json::{Value, json};
use url::Url;

use super::{Home, Process, RUNTIME, eventually, until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    client: reqwest::Client,
    session: String,
    _driver: Process,
    /// Downloads land in its `downloads`.
    pub home: Home,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";

    pub fn start() -> Browser {
        let home = Home::new();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env_clear().envs(&home.env).env("PATH", std::env::var_os("PATH").unwrap());
        let driver = home.spawn(command);
        let port: u16 = eventually("chromedriver to listen", || {
            home.log().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--password-store=basic",
            "--use-mock-keychain",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,800",
        ];
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        fs::create_dir(home.path("downloads")).unwrap();
        let options = json!({"args": flags, "prefs": {"download.default_directory": home.path("downloads")}});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});

        let session = format!("http://127.0.0.1:{port}/session");
        let client = net::client(&Url::parse(&session).unwrap(), Proxy::Never).unwrap();
        let mut browser = Browser { client, session, _driver: driver, home };
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn request(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        let request = self.client.request(method, format!("{}{path}", self.session)).json(&body);
        let answer = RUNTIME.block_on(async { request.send().await?.json::<Value>().await });
        let value = answer.map_err(|error| error.to_string())?["value"].take();
        if value["error"].is_string() { Err(value["message"].to_string()) } else { Ok(value) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.request(Method::POST, path, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn resize(&self, width: u32, height: u32) {
        self.post("/window/rect", json!({"width": width, "height": height}));
    }

    /// The value of a JavaScript expression, awaited; null if it throws.
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.request(Method::POST, "/execute/sync", script).unwrap_or_default()
    }

    /// The text of all that matches and can be seen.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(node => node.checkVisibility()).map(node => node.innerText).join('\\n')");
        self.evaluate(&texts).as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        until(&format!("{text:?} in {selector}"), || self.text(selector).contains(text));
    }

    /// Clicks the link or button that has this text, once there is one.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let query = json!({"using": "xpath", "value": format!("//*[self::a or self::button][contains(., '{text}')]")});
        eventually(&format!("{text:?} to be clicked"), || {
            let element = self.request(Method::POST, "/element", query.clone()).ok()?;
            self.request(Method::POST, &format!("/element/{}/click", element[ELEMENT].as_str()?), json!({})).ok()
        });
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]}));
    }

    /// Exceptions, failed requests and breaches of policy since the last call.
    pub fn errors(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive a driver that is only killed.
        let _ = self.request(Method::DELETE, "", json!({}));
    }
}
