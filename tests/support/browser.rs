//! Headless Chromium, through WebDriver.

use std::process::Stdio;

use base64::Engine;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::server::{client, send};
use super::{command, until};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";

pub struct Browser {
    driver: tokio::process::Child,
    session: String,
    http: reqwest::Client,
    home: tempfile::TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let home = tempfile::TempDir::new().unwrap();
        let mut driver = command("chromedriver");
        driver.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        let mut driver =
            driver.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("scripts/test installs chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
        let port = until("chromedriver listens", async || {
            Some(
                lines
                    .next_line()
                    .await
                    .unwrap()
                    .unwrap()
                    .split_once("successfully on port ")?
                    .1
                    .trim_end_matches('.')
                    .to_owned(),
            )
        });
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{}/session", port.await), http: client(), home };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage";
        let mut flags: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", browser.home.path().join("profile").display()));
        flags.extend(nix::unistd::Uid::effective().is_root().then(|| "--no-sandbox".to_owned()));
        let options = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": options } })).await;
        browser.session = format!("{}/{}", browser.session, session["sessionId"].as_str().unwrap());
        browser.emulate(1100, "light").await;
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        send(self.http.post(format!("{}{path}", self.session)).json(&body)).await.is(200).json["value"].take()
    }

    async fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": method, "params": parameters })).await
    }

    pub async fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        )
        .await;
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await;
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    /// Waits until the page shows `part`.
    pub async fn shows(&self, part: &str) {
        let ask =
            json!({ "script": "return document.readyState == 'complete' && document.body.textContent", "args": [] });
        let text = async || {
            send(self.http.post(format!("{}/execute/sync", self.session)).json(&ask)).await.json["value"].take()
        };
        until(&format!("the page shows {part:?}"), async || text().await.as_str()?.contains(part).then_some(())).await;
    }

    pub async fn focus(&self, selector: &str) {
        self.eval(&format!("document.querySelector({}).focus()", json!(selector))).await;
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let actions: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.call("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] })).await;
    }

    /// Errors since the last call, such as breaches of the content policy.
    pub async fn errors(&self) -> Value {
        self.call("/se/log", json!({ "type": "browser" })).await
    }

    /// Saves a picture under `target/tmp/screenshots`, for people to look at.
    pub async fn screenshot(&self, name: &str) {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        let shot = self.devtools("Page.captureScreenshot", json!({})).await;
        std::fs::create_dir_all(&folder).unwrap();
        let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), png).unwrap();
    }
}

impl Drop for Browser {
    /// Chromium is in the driver's process group.
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.driver.id().unwrap() as i32);
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL);
    }
}
