//! The real binary, serving on a free port.

use std::process::Stdio;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::postgres::Database;
use super::{BINARY, command};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";
pub const MASTER_KEY: &str = "0101010101010101010101010101010101010101010101010101010101010101";

pub type Environment = Vec<(&'static str, String)>;

pub fn environment(database: &Database) -> Environment {
    let secrets = [("PLANPARITY_ADMIN_TOKEN", ADMIN_TOKEN.into()), ("PLANPARITY_MASTER_KEY", MASTER_KEY.into())];
    [("DATABASE_URL", database.url())].into_iter().chain(secrets).collect()
}

pub struct Server {
    pub url: String,
    pub process: tokio::process::Child,
    pub http: reqwest::Client,
    folder: TempDir,
    _stdout: tokio::io::Lines<BufReader<tokio::process::ChildStdout>>,
}

pub struct Answer {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
    pub json: Value,
}

/// Loading the system's certificates is slow, and loopback needs none.
pub fn client() -> reqwest::Client {
    let builder = reqwest::Client::builder().tls_certs_only([]).no_proxy();
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

static LOOPBACK: LazyLock<Environment> = LazyLock::new(|| {
    vec![("PLANPARITY_LISTEN", "127.0.0.1:0".into()), ("PLANPARITY_GITHUB_API_URL", "http://127.0.0.1:9".into())]
});

impl Server {
    /// The error is the log of a start that failed.
    pub async fn try_start(config: &str, environment: &Environment) -> Result<Self, String> {
        let folder = TempDir::new().unwrap();
        let (config_file, log) = (folder.path().join("config.toml"), folder.path().join("log"));
        std::fs::write(&config_file, config).unwrap();
        let mut serve = command(BINARY);
        serve.arg("serve").arg("--config").arg(config_file).envs(LOOPBACK.iter().chain(environment).cloned());
        let mut process = serve.stdout(Stdio::piped()).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap()).lines();
        let Some(line) = stdout.next_line().await.unwrap() else {
            assert_eq!(process.wait().await.unwrap().code(), Some(1));
            return Err(std::fs::read_to_string(log).unwrap());
        };
        Ok(Self { url: line.rsplit(' ').next().unwrap().to_owned(), process, http: client(), folder, _stdout: stdout })
    }

    pub async fn start(config: &str, environment: &Environment) -> Self {
        Self::try_start(config, environment).await.unwrap_or_else(|log| panic!("{log}"))
    }

    /// Without a GitHub App, on a new database.
    pub async fn plain(config: &str) -> (Self, Database) {
        let database = Database::new().await;
        (Self::start(config, &environment(&database)).await, database)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(nix::unistd::Pid::from_raw(self.process.id().unwrap() as i32), signal).unwrap();
    }

    /// A line of `/proc/PID/status`, such as `VmHWM`, in bytes.
    pub fn memory(&self, name: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        status
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    }

    pub fn request(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(token)
    }

    pub async fn get(&self, path: &str) -> Answer {
        send(self.request(Method::GET, path, ADMIN_TOKEN)).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.post_as(ADMIN_TOKEN, path, body).await
    }

    pub async fn post_as(&self, token: &str, path: &str, body: impl ToString) -> Answer {
        send(self.request(Method::POST, path, token).body(body.to_string())).await
    }

    /// `kind` is `plans` or `checks`.
    pub async fn approve(&self, kind: &str, id: &str) -> Answer {
        self.post(&format!("/v1/{kind}/{id}/approvals"), r#"{"reason": "agreed in the incident call"}"#).await
    }

    pub async fn outcome(&self, check: &Answer, status: &str) -> Answer {
        self.post(&format!("/v1/checks/{}/outcome", check.id()), serde_json::json!({ "status": status })).await
    }

    pub async fn token(&self, scopes: &[&str], pattern: &str) -> Answer {
        self.post("/v1/tokens", serde_json::json!({ "name": "ci", "scopes": scopes, "repositories": [pattern] }))
            .await
            .is(201)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log().lines().filter(|line| !line.contains("\"INFO\"")).take(30).for_each(|line| eprintln!("{line}"));
        }
    }
}

pub async fn try_send(request: RequestBuilder) -> reqwest::Result<Answer> {
    let response = request.send().await?;
    let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text().await?);
    Ok(Answer { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
}

pub async fn send(request: RequestBuilder) -> Answer {
    try_send(request).await.unwrap()
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    /// Also checks that the status is the one for this verdict.
    #[track_caller]
    pub fn verdict(self, verdict: &str) -> Self {
        assert_eq!(self.json["verdict"], verdict, "{}", self.text);
        self.is(if ["match", "remainder", "no_changes"].contains(&verdict) { 200 } else { 409 })
    }

    /// The kind of authority, then its approvers: `review reviewer`.
    #[track_caller]
    pub fn authority(self, expected: &str) -> Self {
        let authority = &self.json["authority"];
        let words = [&authority["kind"]].into_iter().chain(authority["approvers"].as_array().into_iter().flatten());
        assert_eq!(Vec::from_iter(words.filter_map(Value::as_str)).join(" "), expected, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> Self {
        assert_eq!(self.json["code"], code, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        self.is(status)
    }

    #[track_caller]
    pub fn has(self, part: &str) -> Self {
        super::assert_has(&self.text, part);
        self
    }

    pub fn field(&self, name: &str) -> String {
        self.json[name].as_str().unwrap_or_else(|| panic!("no {name} in {}", self.text)).to_owned()
    }

    pub fn id(&self) -> String {
        self.field("id")
    }

    pub fn items(&self) -> &[Value] {
        self.json["items"].as_array().unwrap_or_else(|| panic!("no items in {}", self.text))
    }
}
