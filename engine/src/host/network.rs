//! Keeps a server's processes from connecting, so that no function in the data can reach another server.
//!
//! A network namespace would leave Unix sockets open and shut out our own clients over TCP. So a seccomp filter
//! has the kernel ask us about `socket` and `connect`, and about no other call. The postmaster may make the
//! sockets that it listens on. Its children, which each leave its process group, never need one.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use procfs::process::Process;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A filter that is in force.
#[derive(Clone, Default)]
pub struct SocketFilter {
    has_refused: Arc<AtomicBool>,
}

impl SocketFilter {
    /// For the calling thread and all that it starts from now on. It needs Linux 5.5, and some containers forbid it.
    pub fn install() -> io::Result<Self> {
        // An older kernel would take the filter, and then could not let the postmaster go on.
        if procfs::KernelVersion::current().map_err(io::Error::other)? < procfs::KernelVersion::new(5, 5, 0) {
            return Err(io::Error::other("Linux is older than 5.5"));
        }
        let (listener, filter) = (listen_for_socket_calls()?, SocketFilter::default());
        let has_refused = filter.has_refused.clone();
        std::thread::Builder::new().name("socket filter".into()).spawn(move || {
            while is_asked(&listener) {
                // The caller may have died meanwhile.
                let _ = answer(&listener, &has_refused);
            }
        })?;
        Ok(filter)
    }

    pub fn forget_refusals(&self) {
        self.has_refused.store(false, Relaxed);
    }

    pub fn has_refused(&self) -> bool {
        self.has_refused.load(Relaxed)
    }
}

fn listen_for_socket_calls() -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jt: u8| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        // The call's number comes first in what a filter is given.
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_socket as u32, 2),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_connect as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // Without the second, kernels before 5.16 would slow the servers with a mitigation that production lacks.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the kernel copies the program, which outlives the call, and returns a descriptor that nobody else has.
    unsafe {
        let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        Ok(OwnedFd::from_raw_fd(nix::Error::result(listener)? as i32))
    }
}

/// Waits for a call. False once nothing is left that could make one.
fn is_asked(listener: &OwnedFd) -> bool {
    let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
    while poll(&mut waiting, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
    waiting[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
}

fn answer(listener: &OwnedFd, has_refused: &AtomicBool) -> nix::Result<()> {
    // SAFETY: it holds only numbers, and the kernel wants it zeroed.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this is the structure that the request fills.
    nix::Error::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
    })?;
    let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
    if needs_connecting(&call.data) || is_in_the_group_of_a_child(call.pid as i32).unwrap_or(false) {
        reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    } else {
        reply.error = -libc::EACCES;
        has_refused.fetch_or(!is_a_name_look_up(&call), Relaxed);
    }
    // SAFETY: this is the structure that the request reads.
    nix::Error::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply)
    })
    .map(drop)
}

/// Whether it asks for a Unix stream socket. Any other kind could send without `connect`.
fn needs_connecting(call: &libc::seccomp_data) -> bool {
    let kind = call.args[1] as i32 & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    (libc::c_long::from(call.nr), call.args[0] as i32, kind)
        == (libc::SYS_socket, libc::AF_UNIX, libc::SOCK_STREAM)
}

/// That is so of a postmaster, and of initdb with all that it runs.
fn is_in_the_group_of_a_child(pid: i32) -> procfs::ProcResult<bool> {
    let leader = Process::new(Process::new(pid)?.stat()?.pgrp)?;
    Ok(leader.stat()?.ppid as u32 == std::process::id())
}

/// A shell or an interpreter that starts tries the C library's name services, and does as well without them.
fn is_a_name_look_up(call: &libc::seccomp_notif) -> bool {
    const SERVICES: [&str; 3] = ["/nscd/", "/userdb/", "/sss/"];
    let [first, address, length, ..] = call.data.args;
    if libc::c_long::from(call.data.nr) == libc::SYS_socket {
        return first as i32 == libc::AF_NETLINK;
    }
    let mut bytes = vec![0; (length as usize).min(size_of::<libc::sockaddr_un>())];
    File::open(format!("/proc/{}/mem", call.pid)).and_then(|it| it.read_exact_at(&mut bytes, address)).is_ok()
        && SERVICES.iter().any(|service| String::from_utf8_lossy(&bytes).contains(service))
}
