//! What every command shares: its exit code, its folder and stdout.

use crate::host::home::Home;
use crate::host::scratch;
use crate::report::terminal;
use anyhow::Result;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy)]
pub enum Exit {
    Done,
    BadInput,
    Failed,
    BenchAborted,
    GateFailed,
    GateUndecided,
}

/// Also clears what killed runs left there.
pub fn open_home() -> Result<Home> {
    if nix::unistd::geteuid().is_root() {
        // The account that runs the servers must be able to read the builds that we fetch.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    }
    let home = Home::from_environment()?;
    if let Ok(folder) = home.scratch() {
        scratch::clear_stale(&folder)?;
    }
    Ok(home)
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(terminal::with_styles_alone(text).as_bytes()) {
        // `| head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
