//! The handshake, up to the first ReadyForQuery.

use super::authentication::Exchange;
use super::target::{Pooling, Target};
use super::{Connection, Error, ServerError, tag};
use crate::host::threads;
use anyhow::Result;
use postgres_protocol::escape::escape_literal;
use postgres_protocol::message::frontend;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Enough to hide the round trips and password hashing, and under the default listen queue of a pooler.
const CONNECTING_AT_ONCE: usize = 16;
const PATIENCE_FOR_A_SIGN_OF_LIFE: Duration = Duration::from_secs(10);

impl Target {
    pub fn connect(&self) -> Result<Connection, Error> {
        self.connect_within(self.connect_timeout)
    }

    /// For statements that may take any time: a wait ends only if the server stops answering others too.
    pub fn connect_and_watch(&self) -> Result<Connection, Error> {
        let mut connection = self.connect()?;
        let target = Target { pooling: Pooling::None, settings: Vec::new(), ..self.clone() };
        connection.watched = Some(Box::new(move || target.check_alive()));
        Ok(connection)
    }

    pub fn connect_within(&self, patience: Duration) -> Result<Connection, Error> {
        let mut connection = self.log_in(patience)?;
        if self.pooling != Pooling::None && !self.settings.is_empty() {
            self.make_settings(&mut connection)?;
        }
        connection.patience = None;
        Ok(connection)
    }

    /// A pooler refuses settings in the startup packet or, worse, drops them.
    fn make_settings(&self, connection: &mut Connection) -> Result<(), Error> {
        if self.pooling != Pooling::Session {
            return Err(Error::Protocol("a setting would reach the pooler's other clients".into()));
        }
        let settings = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        connection.query_promptly(&sql_to_set(settings))?;
        connection.needs_reset = true;
        Ok(())
    }

    /// Each has a backend of its own, unless a transaction pooler shares them out.
    pub fn connect_many(&self, count: usize) -> Result<Vec<Connection>, Error> {
        if self.pooling.shares_sessions() {
            self.connect()?.query_promptly("SELECT 1")?;
        }
        let begun = AtomicUsize::new(0);
        let connect = |()| {
            let mut connection = self.connect()?;
            if self.pooling == Pooling::Session && self.settings.is_empty() {
                // It gets its backend only with its first statement.
                connection.query_promptly("SELECT 1")?;
            }
            Ok::<_, Error>(connection)
        };
        let connect_some = || {
            let turns = std::iter::repeat(()).take_while(|()| begun.fetch_add(1, Relaxed) < count);
            let some: Result<Vec<_>, _> = turns.map(connect).collect();
            some.inspect_err(|_| begun.store(count, Relaxed))
        };
        std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..count.min(CONNECTING_AT_ONCE)).map(|_| scope.spawn(connect_some)).collect();
            let mut all = connect_some()?;
            for other in others {
                all.extend(threads::join(other)?);
            }
            Ok(all)
        })
    }

    /// An error if the server gives no answer at all; a refusal is an answer.
    /// A transaction pooler must also find a server connection for a statement.
    pub fn check_alive(&self) -> Result<(), Error> {
        let outcome = self.log_in(PATIENCE_FOR_A_SIGN_OF_LIFE).and_then(|mut connection| {
            match self.pooling.shares_sessions() {
                true => connection.query_promptly("SELECT 1").map(drop),
                false => Ok(()),
            }
        });
        outcome.or_else(|error| {
            if matches!(error, Error::Silent(_) | Error::Starved(_)) { Err(error) } else { Ok(()) }
        })
    }

    fn log_in(&self, patience: Duration) -> Result<Connection, Error> {
        let mut connection = self.route.dial(patience)?;
        let identity =
            [("user", self.user.as_str()), ("database", &self.database), ("client_encoding", "UTF8")];
        let settings = self.settings.iter().filter(|_| self.pooling == Pooling::None);
        let parameters =
            self.parameters.iter().chain(settings).map(|(name, value)| (name.as_str(), value.as_str()));
        frontend::startup_message(identity.into_iter().chain(parameters), &mut connection.outgoing)?;
        let mut exchange = Exchange::new(self);
        let mut key = (0, 0);
        loop {
            connection.flush()?;
            let frame = connection.wait_for_frame()?;
            match (frame.tag, frame.body.split_first_chunk()) {
                (tag::ERROR, _) => return Err(ServerError::parse(frame.body).into()),
                (tag::AUTHENTICATION, Some((request, data))) => {
                    let (request, data) = (i32::from_be_bytes(*request), data.to_vec());
                    exchange.answer(request, &data, &mut connection)?;
                }
                _ if !exchange.is_done() => {
                    return Err(Error::Protocol(
                        "the server skipped authentication; is it PostgreSQL?".into(),
                    ));
                }
                (tag::BACKEND_KEY_DATA, Some((pid, secret))) => {
                    key = (i32::from_be_bytes(*pid), secret.try_into().map_or(0, i32::from_be_bytes));
                }
                (tag::READY, _) => {
                    connection.key = Some(key);
                    return Ok(connection);
                }
                _ => {}
            }
        }
    }
}

/// One statement that makes `settings` for the rest of the session.
pub fn sql_to_set<'a>(settings: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let calls = settings.map(|(name, value)| {
        format!("pg_catalog.set_config({}, {}, false)", escape_literal(name), escape_literal(value))
    });
    format!("SELECT {}", Vec::from_iter(calls).join(", "))
}
