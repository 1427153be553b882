//! Finds out what stands between us and the backends, by asking and without changing anything.

use super::target::{Pooling, Target};
use super::{Connection, Error, Row, tag};
use postgres_protocol::message::frontend;
use std::time::Duration;

/// A free server connection comes sooner than this.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_FOR_A_SECOND_SESSION: Duration = Duration::from_secs(3);
/// Whose turn it is to ask. It is uneven, so that no way of dealing backends keeps them apart by chance.
const TURNS: [usize; 10] = [0, 0, 1, 0, 1, 1, 0, 0, 1, 0];
const PROBE_STATEMENT: &str = "pgversus_probe";

impl Connection {
    /// For a statement that takes no time once a pooler has found it a backend.
    pub(super) fn query_promptly(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        let patience = self.patience.replace(PATIENCE);
        let rows = self
            .query(sql)
            .map_err(|error| if let Error::Silent(time) = error { Error::Starved(time) } else { error });
        self.patience = patience;
        rows
    }
}

/// `first` is a connection to `target`. A pooler in statement mode closes it.
pub fn probe_pooling(target: &Target, first: &mut Connection) -> Result<Pooling, Error> {
    const ASK: &str = "SELECT pg_catalog.pg_backend_pid()";
    let pid_in = |rows: Vec<Row>| rows.first().map_or(Ok(0), |row| row.get::<i32>(0));
    let own = pid_in(first.query_promptly(ASK)?)?;
    // A pooler makes up the process id that it announces.
    if own == first.backend_pid() {
        return Ok(Pooling::None);
    }
    let mut second = target.connect()?;
    second.patience = Some(PATIENCE_FOR_A_SECOND_SESSION);
    let mut usual = [Some(own), None];
    for turn in TURNS {
        let pid = match if turn == 0 { first.query_promptly(ASK) } else { second.query(ASK) } {
            // The pool is full. If the first still gets an answer, it has kept its backend while idle.
            Err(Error::Silent(_)) if usual[1].is_none() && pid_in(first.query_promptly(ASK)?)? == own => {
                second.patience = Some(Duration::ZERO);
                match second.receive() {
                    Err(Error::Silent(_)) => return Ok(Pooling::Session),
                    _ => None,
                }
            }
            rows => Some(pid_in(rows?)?),
        };
        if pid.is_none_or(|pid| *usual[turn].get_or_insert(pid) != pid || usual[1 - turn] == Some(pid)) {
            return match keeps_prepared_statements(first) {
                Err(Error::Server(error)) if error.message.contains("statement pooling") => {
                    Ok(Pooling::Statement)
                }
                keeps => Ok(Pooling::Transaction { keeps_prepared_statements: keeps? }),
            };
        }
    }
    Ok(Pooling::Session)
}

/// A pooler that keeps track of them prepares them under names of its own.
fn keeps_prepared_statements(connection: &mut Connection) -> Result<bool, Error> {
    // A pooler in statement mode hangs up here, and says why.
    connection.query_promptly("BEGIN")?;
    frontend::parse(PROBE_STATEMENT, "SELECT 1", [], &mut connection.outgoing)?;
    frontend::sync(&mut connection.outgoing);
    connection.rows_until(tag::READY)?;
    let names = connection.query("SELECT name FROM pg_catalog.pg_prepared_statements")?;
    frontend::close(b'S', PROBE_STATEMENT, &mut connection.outgoing)?;
    frontend::sync(&mut connection.outgoing);
    connection.rows_until(tag::READY)?;
    connection.query("ROLLBACK")?;
    Ok(!names.iter().any(|row| row.get::<String>(0).is_ok_and(|name| name == PROBE_STATEMENT)))
}
