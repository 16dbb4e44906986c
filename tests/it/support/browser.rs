//! Headless Chromium, driven through the `chromedriver` on PATH.

use std::{fs, process::Command, sync::Arc};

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
    pub home: Arc<Home>,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const PAGE_DOWN: &str = "\u{e00f}";

    pub fn start() -> Browser {
        Browser::in_home(Arc::new(Home::new()))
    }

    /// Quits the browser, and starts it again with the same profile.
    pub fn restart(self) -> Browser {
        let home = self.home.clone();
        drop(self);
        Browser::in_home(home)
    }

    fn in_home(home: Arc<Home>) -> Browser {
        let (driver, port) = eventually("chromedriver to find a port", || start_driver(&home));
        let profile = format!("--user-data-dir={}", home.path("profile").display());
        let mut flags = vec![
            &profile,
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
        fs::create_dir_all(home.path("downloads")).unwrap();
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

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    /// Makes the page as narrow as a phone's. A window cannot be made that narrow.
    pub fn use_phone_screen(&self) {
        let screen = json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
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

    /// Waits for a link, button or label that has this text and takes input, and does `act` with its id.
    #[track_caller]
    fn with_control<T>(&self, text: &str, act: impl Fn(&str) -> Option<T>) -> T {
        let is_control = "self::a or self::button or self::label or self::summary";
        let path = format!("//main//*[{is_control}] | //dialog[@open]//button | //aside//*[{is_control}]");
        let query = json!({"using": "xpath", "value": format!("({path})[contains(., '{text}')][not(@data-settling)]")});
        eventually(&format!("{text:?} to take input"), || {
            act(self.request(Method::POST, "/element", query.clone()).ok()?[ELEMENT].as_str()?)
        })
    }

    #[track_caller]
    pub fn click(&self, text: &str) {
        self.with_control(text, |id| self.request(Method::POST, &format!("/element/{id}/click"), json!({})).ok());
    }

    /// The middle of the control that has this text.
    #[track_caller]
    pub fn point_of(&self, text: &str) -> (f64, f64) {
        let rect =
            self.with_control(text, |id| self.request(Method::GET, &format!("/element/{id}/rect"), json!({})).ok());
        let middle = |start: &str, length: &str| rect[start].as_f64().unwrap() + rect[length].as_f64().unwrap() / 2.0;
        (middle("x", "width"), middle("y", "height"))
    }

    /// Clicks whatever is at a point. `count` is 2 for the second click of a double click.
    pub fn click_at(&self, (x, y): (f64, f64), count: u32) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
            self.devtools("Input.dispatchMouseEvent", event);
        }
    }

    /// Sends what a keyboard sends while Enter is held down.
    pub fn repeat_enter(&self) {
        let key =
            json!({"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": true});
        self.devtools("Input.dispatchKeyEvent", key);
    }

    /// Waits until every button on the page takes input.
    #[track_caller]
    pub fn until_settled(&self) {
        until("the buttons to settle", || self.evaluate("!document.querySelector('[data-settling]')") == true);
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

/// `None` if chromedriver gave up: it picks a port that is free for IPv6, and exits if that port is taken for IPv4.
fn start_driver(home: &Home) -> Option<(Process, u16)> {
    let earlier_log = home.log().len();
    let mut command = Command::new("chromedriver");
    command.arg("--port=0").env_clear().envs(&home.env).env("PATH", std::env::var_os("PATH").unwrap());
    let mut driver = home.spawn(command);
    let port = || home.log().get(earlier_log..)?.split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok();
    until("chromedriver to listen or exit", || port().is_some() || driver.0.try_wait().unwrap().is_some());
    Some((driver, port()?))
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive a driver that is only killed.
        let _ = self.request(Method::DELETE, "", json!({}));
    }
}
