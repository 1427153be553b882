//! Makes a server go by its side's clock, through the library in `clock.c`.

use super::{Build, ServerEnv};
use crate::host::clock::SideClock;
use anyhow::Result;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

/// Both are open files, since a folder may forbid running programs, or have a name that LD_PRELOAD would split.
pub(super) fn impose(clock: &SideClock, command: &mut Command) -> io::Result<()> {
    let mut library = File::from(memfd_create("pgversus-clock", MFdFlags::MFD_CLOEXEC)?);
    library.write_all(LIBRARY)?;
    let files = [library, clock.file()?];
    let [library, clock] = files.each_ref().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
    let mut preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    preloaded.push(OsString::from(format!(" {library}")));
    command.env("LD_PRELOAD", preloaded).env("PGVERSUS_CLOCK", clock);
    // SAFETY: the closure makes only async-signal-safe system calls, and does not allocate.
    unsafe {
        command.pre_exec(move || {
            Ok(files.iter().try_for_each(|file| fcntl(file, FcntlArg::F_SETFD(FdFlag::empty())).map(drop))?)
        });
    }
    Ok(())
}

/// A static build cannot, nor can one with a sanitizer that insists on being loaded first.
pub fn can_be_followed_by(build: &Build, env: &ServerEnv) -> Result<bool> {
    let (clock, mut command) = (SideClock::start_shared()?, build.command("postgres"));
    command.arg("--version").current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    impose(&clock, &mut command)?;
    Ok(env.launcher.spawn(command, Signal::SIGKILL)?.succeeds()? && clock.is_followed())
}
