//! Tells a server that is busy with long statements from one that has stopped, by knocking.

use crate::host::clock::SideTime;
use crate::wire::{self, Target};
use anyhow::Result;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

/// With no answer to any of a thread's clients for this long, we try a new connection.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(5);

pub struct Watchdog {
    target: Arc<Target>,
    /// The last sign of life.
    heard: SideTime,
    /// None until an operation has ended.
    longest_operation: Option<Duration>,
    knock: Option<(SideTime, JoinHandle<Result<(), wire::Error>>)>,
}

impl Watchdog {
    pub fn new(target: Arc<Target>, now: SideTime) -> Self {
        Watchdog { target, heard: now, longest_operation: None, knock: None }
    }

    pub fn hear(&mut self, now: SideTime) {
        self.heard = now;
    }

    pub fn note_operation(&mut self, length: Duration) {
        self.longest_operation = self.longest_operation.max(Some(length));
    }

    /// `waiting_since` is when the oldest unanswered statement was sent.
    pub fn check(&mut self, waiting_since: Option<SideTime>, now: SideTime) -> Result<(), wire::Error> {
        if let Some((began, knock)) = self.knock.take_if(|(_, knock)| knock.is_finished()) {
            let are_quick = self.longest_operation.is_some_and(|longest| longest < SUSPICIOUS_SILENCE);
            match knock.join() {
                // It may be our own long statements that fill the pool.
                Ok(Err(wire::Error::Starved(_))) if !are_quick => self.heard = now,
                Ok(Err(silence)) if self.heard < began => return Err(silence),
                _ => self.heard = now,
            }
        }
        if self.knock.is_none()
            && waiting_since.is_some_and(|sent| now - sent.max(self.heard) >= SUSPICIOUS_SILENCE)
        {
            let target = self.target.clone();
            self.knock = Some((now, std::thread::Builder::new().spawn(move || target.check_alive())?));
        }
        Ok(())
    }
}
