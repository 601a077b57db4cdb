//! The built binary, as a child process.

use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Api, Value, eventually, text, unique};

/// The binary under test. `REGIOND_BIN` names an installed one.
pub fn binary() -> String {
    std::env::var("REGIOND_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_regiond").to_owned())
}

pub struct Daemon {
    /// The root of the API's port.
    pub root: Api,
    /// `/api/v1`.
    pub api: Api,
    pub admin: Api,
    /// What comes before `serve`.
    pub program: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    child: Option<Child>,
    home: TempDir,
}

impl Daemon {
    /// A standalone daemon with an empty folder, not yet started.
    pub fn standalone(args: &[&str]) -> Self {
        let daemon = Self::new(&[&["--config=config", "--state=state"], args].concat());
        fs::create_dir(daemon.path("config")).unwrap();
        daemon
    }

    pub fn new(args: &[&str]) -> Self {
        let nowhere = Api::new("");
        Self {
            root: nowhere.clone(),
            api: nowhere.clone(),
            admin: nowhere,
            program: vec![binary()],
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
            env: Vec::new(),
            child: None,
            home: TempDir::new().unwrap(),
        }
    }

    /// A file in the daemon's working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    /// The daemon never sees half of it.
    pub fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let draft = self.path(unique("draft"));
        fs::write(&draft, content.to_string()).unwrap();
        fs::rename(draft, self.path(name)).unwrap();
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).arg("serve").args(&self.args);
        command.env_clear().current_dir(self.home.path()).stdin(Stdio::null()).kill_on_drop(true);
        command.env("REGIOND_LISTEN", "127.0.0.1:0").env("REGIOND_ADMIN_LISTEN", "127.0.0.1:0");
        // A reading of usage makes calls and takes a role, so only a test that asks gets any.
        command.env("REGIOND_USAGE_INTERVAL", "30d");
        command.env("REGIOND_LOG_LEVEL", "trace").envs(self.env.clone());
        command
    }

    pub async fn start(&mut self) {
        let starts = self.events("listening").len();
        let log = OpenOptions::new().create(true).append(true).open(self.path("log")).unwrap();
        let mut child =
            self.command().stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        eventually("the daemon listens", || {
            assert_eq!(child.try_wait().unwrap(), None, "the daemon exited: {}", self.log());
            std::future::ready(self.events("listening").len() > starts)
        })
        .await;
        self.child = Some(child);
        let listening = self.events("listening").pop().unwrap();
        self.root.base = format!("http://{}", text(&listening["api"]));
        self.admin.base = format!("http://{}", text(&listening["admin"]));
        self.api = self.root.under("/api/v1");
    }

    /// Asserts that the daemon refuses to start, and returns what it said.
    pub async fn refusal(&self) -> String {
        let output =
            tokio::time::timeout(std::time::Duration::from_secs(60), self.command().output());
        let output = output.await.expect("the daemon started").unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.child.take().unwrap().kill().await.unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id().unwrap()
    }

    pub async fn signal(&self, signal: &str) {
        let pid = self.pid();
        let kill = Command::new("sh").arg("-c").arg(format!("kill -{signal} {pid}")).status().await;
        assert!(kill.unwrap().success());
    }

    pub async fn exited(&mut self) -> ExitStatus {
        self.child.take().unwrap().wait().await.unwrap()
    }

    pub async fn stop(&mut self) {
        self.signal("TERM").await;
        assert!(self.exited().await.success(), "{}", self.log());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// The log lines with this message.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().filter(|line| line.contains(message));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["message"] == message).collect()
    }

    pub async fn logs(&self, part: &str) {
        eventually(&format!("the log has {part:?}"), || async { self.log().contains(part) }).await;
    }

    /// Waits until so many requests to a route have begun.
    pub async fn has_started(&self, count: usize, route: &str) {
        let started = || {
            self.events("request started")
                .iter()
                .filter(|it| it.to_string().contains(route))
                .count()
        };
        eventually(&format!("{count} requests have begun"), || async { started() >= count }).await;
    }

    /// Waits until the reply to a `GET` has `part`, and returns it.
    pub async fn says(&self, path: &str, part: &str) -> Value {
        let has_it = || async { self.api.get(path).await.text().contains(part) };
        eventually(&format!("{path} says {part:?}"), has_it).await;
        self.api.get(path).await.json
    }

    /// The value of one series, written as Prometheus writes it but without the prefix.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (text, prefix) =
            (self.admin.get("/metrics").await.text(), format!("regiond_{series} "));
        text.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.parse().unwrap()))
    }

    /// Searches the log, the store and the metrics.
    pub async fn assert_keeps_none_of(&self, secrets: impl IntoIterator<Item = String>) {
        let store = fs::read(self.path("state/regiond.redb")).unwrap_or_default();
        let places = [
            ("log", self.log()),
            ("store", String::from_utf8_lossy(&store).into_owned()),
            ("metrics", self.admin.get("/metrics").await.text()),
        ];
        let secrets: Vec<String> = secrets.into_iter().map(|it| regex::escape(&it)).collect();
        assert!(!secrets.is_empty());
        let any = regex::RegexBuilder::new(&secrets.join("|")).size_limit(1 << 30).build().unwrap();
        for (place, content) in places {
            assert_eq!(any.find(&content).map(|found| found.as_str()), None, "in the {place}");
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the daemon's last words:\n{}",
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}
