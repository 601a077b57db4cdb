//! Running the binary's commands, as a user in a folder of their own.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

use super::{Value, assert_contains, daemon};

pub struct Shell {
    pub env: Vec<(String, String)>,
    home: TempDir,
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        Self { env: Vec::new(), home: TempDir::new().unwrap() }
    }

    pub fn export(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    /// Arguments are split at spaces.
    pub async fn regiond(&self, args: &str) -> Run {
        self.run(&daemon::binary(), args).await
    }

    /// The same on a terminal, at which `typed` is typed. All that it shows is in `out`.
    pub async fn at_terminal(&self, args: &str, typed: &str) -> Run {
        const DRIVER: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[2], sys.argv[2:])
os.write(terminal, sys.argv[1].encode() + b'\\n')
try:
    while shown := os.read(terminal, 4096):
        sys.stdout.buffer.write(shown)
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
";
        self.write("terminal.py", DRIVER);
        let python = super::lab::setting("OPENSTACK").replace("bin/openstack", "bin/python");
        self.run(&python, &format!("terminal.py {typed} {} {args}", daemon::binary())).await
    }

    pub async fn run(&self, program: &str, args: &str) -> Run {
        let mut command = Command::new(program);
        command.args(args.split(' ')).current_dir(&self.home).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var("PATH").unwrap()).env("HOME", self.home.path());
        let output = command.envs(self.env.clone()).output().await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Run { code: output.status.code().unwrap(), out, err }
    }
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts an exit code, and that `part` was said.
    #[track_caller]
    pub fn exits(&self, code: i32, part: &str) {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        assert_contains(&format!("{}{}", self.out, self.err), part);
    }
}
