//! Has the largest backend log its memory contexts: after 1 s, 2 s, 4 s and so on, and at the end.

use super::probes::Journal;
use crate::experiment::DATABASE;
use crate::server::Server;
use crate::store::Contexts;
use crate::wire::Connection;
use anyhow::Result;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// For the request, and at the end for its answer.
const PATIENCE: Duration = Duration::from_secs(1);
/// The log has other things to say too, and may never bring the answer.
const MOST_TEXT: usize = 8 << 20;

pub struct MemoryContextLogger {
    /// None once it has failed. The soak is worth more than the names.
    session: Option<Connection>,
    log_read: u64,
    next_seconds: f64,
    /// What was asked, and the log since.
    pending: Option<(Contexts, String)>,
}

impl MemoryContextLogger {
    /// None on a version that cannot tell.
    pub fn open(server: &Server) -> Result<Option<Self>> {
        if !server.build.version.logs_memory_contexts() {
            return Ok(None);
        }
        let mut session = server.administer(DATABASE)?;
        // So that the request needs no catalog, which may be locked by then.
        session.query("SELECT pg_log_backend_memory_contexts(NULL)")?;
        session.patience = Some(PATIENCE);
        Ok(Some(MemoryContextLogger {
            session: Some(session),
            log_read: 0,
            next_seconds: 1.0,
            pending: None,
        }))
    }

    /// After each sample. The backend comes with its private memory.
    pub fn attend(
        &mut self,
        server: &Server,
        journal: &Journal,
        (backend, bytes): (Pid, u64),
        is_last: bool,
    ) -> Result<()> {
        self.collect(server, journal)?;
        let seconds = journal.seconds();
        if let Some(session) = self.session.as_mut().filter(|_| is_last || seconds >= self.next_seconds) {
            self.next_seconds *= 2.0;
            server.log.read_on(&mut self.log_read)?;
            self.pending =
                Some((Contexts { seconds, private_bytes: bytes, ..Contexts::default() }, String::new()));
            if session.query(&format!("SELECT pg_log_backend_memory_contexts({backend})")).is_err() {
                (self.session, self.pending) = (None, None);
            }
        }
        let asked = Instant::now();
        while is_last && self.pending.is_some() && asked.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
            self.collect(server, journal)?;
        }
        Ok(())
    }

    fn collect(&mut self, server: &Server, journal: &Journal) -> Result<()> {
        let Some((asked, mut text)) = self.pending.take() else { return Ok(()) };
        text += &server.log.read_on(&mut self.log_read)?;
        let Some(found) = Contexts::from_log(&text)? else {
            self.pending = (text.len() < MOST_TEXT).then_some((asked, text));
            return Ok(());
        };
        let known = &mut journal.lock().contexts;
        if known.get(1).is_none_or(|largest| asked.private_bytes >= largest.private_bytes) {
            known.truncate(1);
            known.push(Contexts { seconds: asked.seconds, private_bytes: asked.private_bytes, ..found });
        }
        Ok(())
    }
}
