//! A server that lets anyone in and answers every statement at once with nothing, on one thread.

use anyhow::Result;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

const LISTENER: u64 = u64::MAX;
const WELCOME: &[u8] = b"R\0\0\0\x08\0\0\0\0K\0\0\0\x0c\0\0\0\0\0\0\0\0Z\0\0\0\x05I";
const DONE: &[u8] = b"C\0\0\0\x0dSELECT 0\0Z\0\0\0\x05I";

/// It listens in `folder` on the default port, for as long as the process lives.
pub fn start(folder: &Path) -> Result<()> {
    let listener = UnixListener::bind(folder.join(".s.PGSQL.5432"))?;
    std::thread::spawn(move || {
        serve(&listener).inspect_err(|error| eprintln!("the stand-in stopped: {error}"))
    });
    Ok(())
}

/// It takes each read for one whole request, as the driver's are.
fn serve(listener: &UnixListener) -> Result<()> {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
    let mut clients: Vec<Option<UnixStream>> = Vec::new();
    let (mut events, mut request) = ([EpollEvent::empty(); 256], [0; 4096]);
    loop {
        let count = epoll.wait(&mut events, PollTimeout::NONE).unwrap_or(0);
        for event in &events[..count] {
            let Some(Some(client)) = clients.get_mut(event.data() as usize) else {
                let (client, _) = listener.accept()?;
                epoll.add(&client, EpollEvent::new(EpollFlags::EPOLLIN, clients.len() as u64))?;
                clients.push(Some(client));
                continue;
            };
            let answered = match (client.read(&mut request), request[0]) {
                (Ok(0) | Err(_), _) | (_, b'X') => false,
                // Only the startup packet has no tag, and begins with its length.
                (_, tag) => client.write_all(if tag == 0 { WELCOME } else { DONE }).is_ok(),
            };
            if !answered {
                epoll.delete(&*client)?;
                clients[event.data() as usize] = None;
            }
        }
    }
}
