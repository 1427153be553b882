//! A home and a working folder for one test. All tests share the fetched builds.

use nix::sys::statvfs::{FsFlags, statvfs};
use pgversus::host::machine::available_memory;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use tempfile::TempDir;

/// As brief as a measurement gets, for tests that do not care about its result.
pub const BRIEFLY: &str = "-T 0.1 --rounds 1";

pub fn shared_home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("home")
}

/// In memory if there is room, since the tests make and delete hundreds of clusters, and each flush of a disk
/// would wait for all their writes. Those that need a disk name one.
fn quick_folder() -> PathBuf {
    const ROOM: u64 = 6 << 30;
    let is_fit = statvfs("/dev/shm").is_ok_and(|it| {
        it.blocks_available() * it.fragment_size() >= ROOM && !it.flags().contains(FsFlags::ST_NOEXEC)
    });
    if is_fit && available_memory().unwrap() >= ROOM { "/dev/shm".into() } else { std::env::temp_dir() }
}

pub struct Sandbox {
    folder: TempDir,
}

pub struct Done {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Done { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Done {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Sandbox::without_builds();
        let builds = shared_home().join("builds");
        fs::create_dir_all(&builds).unwrap();
        std::os::unix::fs::symlink(builds, sandbox.home().join("builds")).unwrap();
        sandbox
    }

    pub fn without_builds() -> Self {
        let sandbox = Sandbox { folder: tempfile::tempdir_in(quick_folder()).unwrap() };
        fs::create_dir(sandbox.home()).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pgversus"));
        // Whoever runs the tests may have these aimed at a real server.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PG")) {
            command.env_remove(name);
        }
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            // The tests run side by side.
            .env("PGVERSUS_LOCK", self.path("lock"))
            .env("PGVERSUS_HOME", self.home());
        command
    }

    pub fn run(&self, line: &str) -> Done {
        self.command(line).output().unwrap().into()
    }

    #[track_caller]
    pub fn compare(&self, line: &str) -> Value {
        self.run(&format!("compare --json {line}")).expect_code(0).json()
    }

    /// Expects exit code 2, with all of `expected` in the message.
    #[track_caller]
    pub fn refuses(&self, line: &str, expected: &[&str]) {
        let done = self.run(&format!("compare {line}")).expect_code(2);
        assert!(expected.iter().all(|words| done.stderr.contains(words)), "{line}:\n{}", done.stderr);
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The last run's rows of `--csv`, one for each side in each round.
    pub fn rounds(&self) -> Vec<String> {
        self.run("report --csv -").stdout.lines().skip(1).map(str::to_owned).collect()
    }

    pub fn scratch_folders(&self) -> usize {
        fs::read_dir(self.home().join("scratch")).map_or(0, Iterator::count)
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("not a number: {value}"))
}

pub fn finding<'a>(report: &'a Value, code: &str) -> Option<&'a str> {
    let findings = report["findings"].as_array().unwrap();
    findings
        .iter()
        .find(|finding| finding["code"] == code)
        .map(|finding| finding["message"].as_str().unwrap())
}

/// SQL that fails with a division by zero unless `condition` holds.
pub fn require(condition: &str) -> String {
    format!("SELECT 1 / coalesce(({condition})::int, 0);\n")
}
