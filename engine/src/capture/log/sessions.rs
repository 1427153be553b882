//! Follows each session through a log, so that a transaction's statements stay together.

use super::entry::{self, LogEntry, LogEvent};
use crate::capture::omission::Omission;
use crate::capture::prepared;
use crate::capture::statements::{Call, LARGEST_STATEMENT, Logged, StatementReader};
use crate::capture::tally::{CallFigures, QueryTally, count_queries};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

const MOST_STATEMENTS: usize = 500;
/// For all sessions. Without `log_disconnections`, nothing tells that one has ended.
const MOST_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct Sessions {
    open: HashMap<String, Session>,
    sink: Sink,
    /// The only one whose statements are wanted.
    user: Option<String>,
    entries: u64,
    /// An upper bound, which is put right now and then.
    bytes: usize,
    pub has_users: bool,
    pub lacks_sessions: bool,
    /// Of any statement, in milliseconds. One that was logged before it ran counts as 0.
    pub quickest: Option<f64>,
}

#[derive(Default)]
struct Sink {
    reader: StatementReader,
    tally: QueryTally,
}

#[derive(Default)]
struct Session {
    database: Rc<str>,
    user: String,
    last_seen: u64,
    /// It was logged before it ran, so an error may still take it back.
    running: Option<LoggedMessage>,
    is_in_a_block: bool,
    is_aborted: bool,
    calls: Vec<Call>,
    /// Of the transaction so far.
    bytes: usize,
    milliseconds: f64,
    savepoints: Vec<String>,
    settings: BTreeMap<String, Call>,
}

struct LoggedMessage {
    sql: String,
    detail: String,
    query_id: Option<i64>,
}

impl Sessions {
    pub fn of_user(user: Option<&str>) -> Self {
        Sessions { user: user.map(str::to_owned), ..Sessions::default() }
    }

    pub fn take(&mut self, entry: &LogEntry) {
        let Some(event) = entry.event() else { return };
        if let LogEvent::Connection { .. } | LogEvent::Disconnection = event
            && let Some(ended) = self.open.remove(entry.session)
        {
            ended.end(&mut self.sink, true);
        }
        if matches!(event, LogEvent::Disconnection) {
            return;
        }
        self.entries += 1;
        self.make_room(entry.message.len() + entry.detail.len());
        if !self.open.contains_key(entry.session) {
            self.open.insert(entry.session.to_owned(), Session::default());
        }
        let Some(session) = self.open.get_mut(entry.session) else { return };
        match event {
            LogEvent::Connection { user, database } => session.identify(user, database),
            _ => session.identify(entry.user, entry.database),
        }
        (session.last_seen, self.has_users) = (self.entries, self.has_users || !session.user.is_empty());
        if self.user.as_ref().is_some_and(|user| *user != session.user) {
            return self
                .sink
                .tally
                .leave_out(Omission::OtherUser, matches!(event, LogEvent::Statement { .. }).into());
        }
        let is_followed = !entry.session.is_empty();
        match event {
            LogEvent::Statement { sql, milliseconds } => {
                self.lacks_sessions |= !is_followed;
                self.quickest = Some(self.quickest.unwrap_or(f64::MAX).min(milliseconds.unwrap_or(0.0)));
                session.settle(&mut self.sink, is_followed);
                let (detail, query_id) = (entry.detail, entry.query_id);
                match milliseconds {
                    None => {
                        session.running =
                            Some(LoggedMessage { sql: sql.into(), detail: detail.into(), query_id })
                    }
                    Some(time) => {
                        session.milliseconds += time;
                        session.run(sql, detail, query_id, &mut self.sink, is_followed);
                    }
                }
            }
            LogEvent::Duration(time) if session.running.is_some() => {
                session.milliseconds += time;
                session.settle(&mut self.sink, is_followed);
            }
            LogEvent::Error => {
                session.running.take_if(|message| message.sql.trim_end() == entry.statement.trim_end());
                session.settle(&mut self.sink, is_followed);
                self.sink.tally.leave_out(Omission::Failed, 1);
                session.is_aborted = session.is_in_a_block;
                // A COMMIT that fails has ended its transaction.
                if let [Logged::End { .. }] = self.sink.reader.read_all(entry.statement, &[], None)[..] {
                    session.finish(&mut self.sink, false);
                }
            }
            _ => {}
        }
    }

    fn make_room(&mut self, bytes: usize) {
        self.bytes += bytes * 2 + size_of::<Session>();
        if self.bytes < MOST_BYTES {
            return;
        }
        let mut by_age =
            Vec::from_iter(self.open.iter().map(|(key, it)| (it.last_seen, it.bytes(), key.clone())));
        by_age.sort();
        self.bytes = by_age.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, key) in by_age {
            if self.bytes > MOST_BYTES / 2
                && let Some(session) = self.open.remove(&key)
            {
                session.end(&mut self.sink, false);
                self.bytes -= bytes;
            }
        }
    }

    /// At the end of the log.
    pub fn end(&mut self) -> QueryTally {
        let mut open = Vec::from_iter(self.open.drain());
        open.sort_by_key(|(_, session)| session.last_seen);
        open.into_iter().for_each(|(_, session)| session.end(&mut self.sink, false));
        std::mem::take(&mut self.sink.tally)
    }
}

impl Session {
    fn identify(&mut self, user: &str, database: &str) {
        if !user.is_empty() && self.user != user {
            user.clone_into(&mut self.user);
        }
        if !database.is_empty() && *self.database != *database {
            self.database = database.into();
        }
    }

    fn bytes(&self) -> usize {
        let running = self.running.as_ref().map_or(0, |message| message.sql.len() + message.detail.len());
        (size_of::<Self>() + self.settings.len() * size_of::<Self>()) * 2 + running + self.bytes
    }

    /// Takes the running statement to have succeeded.
    fn settle(&mut self, sink: &mut Sink, is_followed: bool) {
        if let Some(LoggedMessage { sql, detail, query_id }) = self.running.take() {
            self.run(&sql, &detail, query_id, sink, is_followed);
        }
    }

    /// Unless it `is_followed`, the next statement may be another session's.
    fn run(&mut self, sql: &str, detail: &str, query_id: Option<i64>, sink: &mut Sink, is_followed: bool) {
        let executed =
            detail.strip_prefix("prepare: ").and_then(|definition| prepared::executed(definition, sql));
        for logged in
            sink.reader.read_all(executed.as_deref().unwrap_or(sql), &entry::parameters(detail), query_id)
        {
            match logged {
                Logged::LeftOut(omission) => sink.tally.leave_out(omission, 1),
                Logged::Query(call) => {
                    sink.tally.leave_out(Omission::CutOffValues, (!call.values.is_whole()).into());
                    self.push(call, sink);
                }
                _ if !is_followed => sink.tally.leave_out(Omission::TransactionControl, 1),
                Logged::Begin(modes) => {
                    self.is_in_a_block = true;
                    modes.into_iter().for_each(|call| self.calls.insert(0, call));
                }
                Logged::End { commits, is_chained } => {
                    self.finish(sink, commits && !self.is_aborted);
                    self.is_in_a_block = is_chained;
                }
                Logged::Savepoint(command, name) => self.savepoint(command, name, sink),
                Logged::Set { is_local: true, call, .. } => {
                    call.into_iter().for_each(|call| self.push(call, sink))
                }
                Logged::Set { name, call: Some(call), .. } => drop(self.settings.insert(name, call)),
                Logged::Set { name, .. } => self.settings.retain(|own, _| *own != name && !name.is_empty()),
            }
        }
        if !self.is_in_a_block {
            self.finish(sink, true);
        }
    }

    fn push(&mut self, call: Call, sink: &mut Sink) {
        self.bytes += call.values.bytes() + call.form.pieces.iter().map(String::len).sum::<usize>();
        self.calls.push(call);
        if self.calls.len() > MOST_STATEMENTS || self.bytes > LARGEST_STATEMENT {
            // The rest of the transaction goes the same way.
            self.bytes = LARGEST_STATEMENT + 1;
            self.drop_calls(Omission::TooLarge, sink);
        }
    }

    fn drop_calls(&mut self, omission: Omission, sink: &mut Sink) {
        sink.tally.leave_out(omission, count_queries(self.calls.iter().map(|call| &call.form)));
        self.calls.clear();
    }

    /// Frameworks give each a new name, so they are named by their depth.
    fn savepoint(&mut self, command: &str, name: String, sink: &mut Sink) {
        if command == "SAVEPOINT" && self.is_in_a_block && self.savepoints.len() < MOST_STATEMENTS {
            self.savepoints.push(name.clone());
        }
        let Some(depth) = self.savepoints.iter().rposition(|own| *own == name) else { return };
        self.savepoints.truncate(depth + usize::from(command != "RELEASE"));
        self.is_aborted = false;
        self.push(Call::plain(&format!("{command} s{}", depth + 1)), sink);
    }

    fn finish(&mut self, sink: &mut Sink, commits: bool) {
        if count_queries(self.calls.iter().map(|call| &call.form)) > 0 {
            // A transaction's modes must come before any query.
            let modes = self
                .calls
                .iter()
                .take_while(|call| call.form.pieces[0].starts_with("SET TRANSACTION"))
                .count();
            self.calls.splice(modes..modes, self.settings.values().cloned());
            let recorded =
                CallFigures { calls: 1, milliseconds: self.milliseconds, ..CallFigures::default() };
            sink.tally.add(&self.database, &self.calls, commits, recorded);
        }
        self.calls.clear();
        self.savepoints.clear();
        (self.is_in_a_block, self.is_aborted, self.bytes, self.milliseconds) = Default::default();
    }

    fn end(mut self, sink: &mut Sink, has_disconnected: bool) {
        self.settle(sink, true);
        match has_disconnected {
            true => self.finish(sink, false),
            false => self.drop_calls(Omission::Unfinished, sink),
        }
    }
}
