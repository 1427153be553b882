//! Feeds a plain dump's entries to psql.

use crate::experiment::dump::{DumpEntry, RestoreStage};
use crate::host::child::Child;
use crate::host::threads;
use crate::server::{Log, Server};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// psql's exit code.
const STOPPED_AT_AN_ERROR: i32 = 3;

pub struct Feeder<'a> {
    pub server: &'a Server<'a>,
    pub script: &'a Path,
    pub allow_shell: bool,
    pub jobs: usize,
}

impl Feeder<'_> {
    pub fn feed_all(&self, entries: &[DumpEntry]) -> Result<Vec<Log>> {
        let mut logs = Vec::new();
        for neighbours in entries.chunk_by(|a, b| a.stage == b.stage) {
            let (remarks, mut in_order): (Vec<_>, Vec<_>) =
                neighbours.iter().partition(|entry| entry.is_remark);
            let stage = neighbours[0].stage;
            if matches!(stage, RestoreStage::Data | RestoreStage::Index) {
                in_order = self.feed_together(in_order, &mut logs)?;
            }
            for session in sessions(&in_order).chain(sessions(&remarks)) {
                logs.push(self.feed(session)?.0);
            }
        }
        Ok(logs)
    }

    /// The largest entry goes to whichever thread has least so far. Returns the tables that failed, in their order:
    /// a constraint may read an earlier table.
    fn feed_together<'e>(
        &self,
        mut entries: Vec<&'e DumpEntry>,
        logs: &mut Vec<Log>,
    ) -> Result<Vec<&'e DumpEntry>> {
        let size = |entry: &DumpEntry| entry.range.end - entry.range.start;
        entries.sort_by_key(|entry| std::cmp::Reverse(size(entry)));
        let mut shares = vec![(0, Vec::new()); entries.len().min(self.jobs)];
        for entry in entries {
            if let Some((bytes, share)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
                *bytes += size(entry);
                share.push(entry);
            }
        }
        let outcomes = std::thread::scope(|scope| {
            let feeders = Vec::from_iter(shares.iter().map(|(_, share)| {
                scope.spawn(move || {
                    sessions(share)
                        .map(|session| Ok((session[0], self.feed(session)?)))
                        .collect::<Result<Vec<_>>>()
                })
            }));
            feeders.into_iter().map(threads::join).collect::<Result<Vec<_>>>()
        })?;
        let (mut failed, mut done): (Vec<_>, Vec<_>) =
            outcomes.into_iter().flatten().partition(|(_, (_, stopped))| *stopped);
        [&mut failed, &mut done].into_iter().for_each(|lot| lot.sort_by_key(|(entry, _)| entry.range.start));
        logs.extend(done.into_iter().map(|(_, (log, _))| log));
        Ok(failed.into_iter().map(|(entry, _)| entry).collect())
    }

    /// Also returns whether it stopped at an error, and so left nothing behind.
    fn feed(&self, entries: &[&DumpEntry]) -> Result<(Log, bool)> {
        let (mut command, (input, mut pipe)) = (self.server.client_command("psql"), io::pipe()?);
        command.args(["-X", "-q", "-w", "--echo-errors"]).stdin(input);
        let log = Log::of(&mut command, self.server.env)?;
        let mut psql = Child::spawn(&mut command, Signal::SIGINT).context("cannot run psql")?;
        // It holds the pipe's other end.
        drop(command);
        let mut file = File::open(self.script)?;
        let mut send = || {
            if !has_rows(entries[0]) && !self.allow_shell {
                // A psql that is too old to know it says so, and goes on.
                writeln!(pipe, "\\restrict k{:x}", rand::random::<u128>())?;
            }
            let mut session = &[][..];
            for entry in entries {
                if *session != *entry.session {
                    session = &entry.session;
                    pipe.write_all(session)?;
                }
                let (before, after) =
                    if has_rows(entry) { ("\\set ON_ERROR_STOP on\nBEGIN;\n", "COMMIT;") } else { ("", "") };
                pipe.write_all(before.as_bytes())?;
                file.seek(SeekFrom::Start(entry.range.start))?;
                io::copy(&mut (&file).take(entry.range.end - entry.range.start), &mut pipe)?;
                writeln!(pipe, "\n{after}")?;
            }
            io::Result::Ok(())
        };
        let sent = send();
        drop(pipe);
        let code = psql.wait_for(std::time::Duration::MAX)?.and_then(|status| status.code());
        anyhow::ensure!(
            (code == Some(0) && sent.is_ok()) || code == Some(STOPPED_AT_AN_ERROR),
            "the restore failed:{}",
            log.tail(2, |line| !line.contains("STATEMENT"))
        );
        Ok((log, code != Some(0)))
    }
}

fn has_rows(entry: &DumpEntry) -> bool {
    matches!(entry.stage, RestoreStage::Data | RestoreStage::DataInOrder) && !entry.is_remark
}

/// A table's rows get a session of their own that stops at an error, or else they could be run as SQL.
fn sessions<'s, 'e>(entries: &'s [&'e DumpEntry]) -> impl Iterator<Item = &'s [&'e DumpEntry]> {
    entries.chunk_by(|entry, _| !has_rows(entry))
}
