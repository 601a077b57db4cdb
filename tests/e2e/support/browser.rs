//! Headless Chromium, driven through ChromeDriver.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Api, Value, eventually, json, text};

/// WebDriver's codes for keys that type nothing.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--window-size=1280,900",
    // The rest keep Chromium from calling anything but the daemon.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    session: Api,
    address: String,
    _driver: Child,
    _home: TempDir,
}

fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|it| it.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH; run the tests with `make test`"))
}

impl Browser {
    pub async fn start() -> Self {
        let home = TempDir::new().unwrap();
        let log = home.path().join("log");
        let mut driver = Command::new(program("chromedriver"))
            .arg("--port=0")
            .envs(["HOME", "TMPDIR"].map(|name| (name, home.path())))
            .stdout(std::fs::File::create(&log).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let said = || std::fs::read_to_string(&log).unwrap();
        let port = || Some(said().split_once("successfully on port ")?.1.split_once('.')?.0.into());
        eventually("ChromeDriver listens", || {
            assert_eq!(driver.try_wait().unwrap(), None, "ChromeDriver exited: {}", said());
            std::future::ready(port().is_some())
        })
        .await;
        let port: String = port().unwrap();
        let address = format!("127.0.0.1:{port}");

        // Chromium's sandbox refuses to run as root.
        let is_root = home.path().metadata().unwrap().uid() == 0;
        let args: Vec<&str> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": program("chromium"), "args": args},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }}});
        let sessions = Api::new(format!("http://{address}/session"));
        let id = text(&sessions.post("", wanted).await.ok()["value"]["sessionId"]);
        Self { session: sessions.under(&format!("/{id}")), address, _driver: driver, _home: home }
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        self.session.post(path, body).await.ok()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.command("/url", json!({"url": url})).await;
    }

    pub async fn back(&self) {
        self.command("/back", json!({})).await;
    }

    pub async fn reload(&self) {
        self.command("/refresh", json!({})).await;
    }

    /// The value of a JavaScript expression in the page.
    pub async fn eval(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// The rendered text of each element that matches.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.eval(&format!("{all}.map(it => it.innerText)")).await).unwrap()
    }

    /// Waits until an element that matches has `part` in its text.
    pub async fn shows(&self, selector: &str, part: &str) {
        eventually(&format!("{selector} shows {part:?}"), || async {
            self.texts(selector).await.iter().any(|text| text.contains(part))
        })
        .await;
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<Value> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes});
        self.command("/actions", json!({"actions": [keyboard]})).await;
    }

    /// What a screen reader calls the focused element.
    pub async fn focused(&self) -> String {
        loop {
            let element = self.session.get("/element/active").await.ok()["value"].take();
            let id = text(element.as_object().unwrap().values().next().unwrap());
            let label = self.session.get(&format!("/element/{id}/computedlabel")).await;
            // The page may have replaced it between the two calls.
            if label.json["value"]["error"] != "stale element reference" {
                return text(&label.ok()["value"]);
            }
        }
    }

    /// Presses Tab until the focus is on the element called `name`.
    pub async fn tab_to(&self, name: &str) {
        // A page takes the focus when it is drawn.
        eventually("the page is drawn", || async { self.texts("[aria-busy]").await.is_empty() })
            .await;
        let mut passed = Vec::new();
        while passed.len() < 60 {
            self.press(TAB).await;
            match self.focused().await {
                focused if focused == name => return,
                focused => passed.push(focused),
            }
        }
        panic!("Tab never reaches {name:?}, only {passed:?}");
    }

    pub async fn clipboard(&self) -> Value {
        let read = json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"});
        self.command("/permissions", read).await;
        self.eval("navigator.clipboard.readText()").await
    }

    /// Sets a device's trait, with a command of the DevTools protocol's Emulation domain.
    pub async fn emulate(&self, command: &str, params: Value) {
        let body = json!({"cmd": format!("Emulation.{command}"), "params": params});
        self.command("/goog/cdp/execute", body).await;
    }

    async fn take_log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.command("/se/log", json!({"type": kind})).await).unwrap()
    }

    /// Script errors and policy violations since this was last asked. HTTP errors are left out.
    pub async fn take_complaints(&self) -> Vec<Value> {
        let mut entries = self.take_log("browser").await;
        entries.retain(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        entries
    }

    /// The requests since this was last asked, each as `METHOD URL`.
    pub async fn take_requests(&self) -> Vec<String> {
        let request = |entry: Value| {
            let event = &serde_json::from_str::<Value>(&text(&entry["message"])).ok()?["message"];
            let request = &event["params"]["request"];
            // Chromium's own first page is no part of a test.
            let is_ours = event["params"]["documentURL"].as_str()?.starts_with("http");
            (is_ours && event["method"] == "Network.requestWillBeSent")
                .then(|| format!("{} {}", text(&request["method"]), text(&request["url"])))
        };
        self.take_log("performance").await.into_iter().filter_map(request).collect()
    }
}

impl Drop for Browser {
    /// Killing the driver alone would leave Chromium running.
    fn drop(&mut self) {
        let _ = TcpStream::connect(&self.address).and_then(|mut stream| {
            stream.set_read_timeout(Some(Duration::from_secs(30)))?;
            write!(stream, "GET /shutdown HTTP/1.1\r\nHost: {}\r\n\r\n", self.address)?;
            stream.read(&mut [0])
        });
    }
}
