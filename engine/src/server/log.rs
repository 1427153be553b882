//! The output of a child program, kept in a scratch file in case it has to explain a failure.

use super::ServerEnv;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::Command;

const TAIL_BYTES: u64 = 16 * 1024;

pub struct Log {
    path: PathBuf,
}

impl Log {
    /// Sends the command's stderr here, and discards its stdout.
    pub fn of(command: &mut Command, env: &ServerEnv) -> Result<Self> {
        let path = env.scratch.new_path("log");
        env.scratch.write(&path, "")?;
        let file = File::options().append(true).open(&path).context("cannot open a log file")?;
        command.stderr(file).stdout(std::process::Stdio::null());
        Ok(Log { path })
    }

    /// With its stdout.
    pub fn of_all(command: &mut Command, env: &ServerEnv) -> Result<Self> {
        let log = Log::of(command, env)?;
        command.stdout(File::options().append(true).open(&log.path).context("cannot open a log file")?);
        Ok(log)
    }

    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// What has been written from `offset` on, which it moves to the end. Of a flood, only the start is read.
    pub fn read_on(&self, offset: &mut u64) -> Result<String> {
        const MOST_BYTES: u64 = 4 << 20;
        let (mut file, mut bytes) =
            (File::open(&self.path).context("cannot read the server's log")?, Vec::new());
        let end = file.metadata()?.len();
        file.seek(SeekFrom::Start(*offset))?;
        file.take(end.saturating_sub(*offset).min(MOST_BYTES)).read_to_end(&mut bytes)?;
        *offset = end;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn lines(&self) -> Result<impl Iterator<Item = String>> {
        let lines = BufReader::new(File::open(&self.path).context("cannot read a log")?).split(b'\n');
        Ok(lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned()))
    }

    /// The last `count` lines that `keep` accepts, indented.
    pub fn tail(&self, count: usize, keep: impl Fn(&str) -> bool) -> String {
        let mut bytes = Vec::new();
        // Without the log, the message that it would have joined still stands.
        let _ = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.read_to_end(&mut bytes)
        });
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty() && keep(line)).collect();
        lines[lines.len().saturating_sub(count)..].iter().map(|line| format!("\n  {line}")).collect()
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
