//! The comment on a scratch schema, which says whose it is. A lock would not do: through a
//! transaction pooler, it would stay with a backend that serves other people.

use anyhow::Result;
use procfs::process::Process;

const OPENING: &str = "Scratch schema of pgversus, dropped when its run ends. Run: ";

/// Process ids mean something only within one boot and one namespace.
fn realm() -> Result<String> {
    let namespace = std::fs::read_link("/proc/self/ns/pid")?;
    Ok(format!("{} {}", procfs::sys::kernel::random::boot_id()?, namespace.display()))
}

fn process_mark(process: &Process) -> Option<String> {
    process
        .stat()
        .ok()
        .filter(|stat| stat.state != 'Z')
        .map(|stat| format!("{} {}", stat.pid, stat.starttime))
}

pub fn comment() -> Result<String> {
    Ok(format!("{OPENING}{} {}", realm()?, process_mark(&Process::myself()?).unwrap_or_default()))
}

pub enum Owner {
    Stranger,
    /// A run of pgversus on another machine, or before a reboot.
    Unknown,
    Living,
    Dead,
}

pub fn of(comment: &str) -> Result<Owner> {
    let Some(run) = comment.strip_prefix(OPENING) else {
        return Ok(Owner::Stranger);
    };
    let Some(mark) = run.strip_prefix(&format!("{} ", realm()?)) else {
        return Ok(Owner::Unknown);
    };
    let Some(pid) = mark.split(' ').next().and_then(|pid| pid.parse().ok()) else {
        return Ok(Owner::Unknown);
    };
    // /proc may hide another user's processes, but a signal of zero finds them.
    let is_gone = match Process::new(pid) {
        Ok(process) => process_mark(&process).as_deref() != Some(mark),
        Err(_) => {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) == Err(nix::errno::Errno::ESRCH)
        }
    };
    Ok(if is_gone { Owner::Dead } else { Owner::Living })
}
