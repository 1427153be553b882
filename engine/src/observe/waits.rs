//! Samples of what the clients' backends are waiting for.

use crate::store::Waits;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;

impl Waits {
    /// For the backends with these process ids, or else for those of all other clients.
    pub fn prepare(session: &mut Connection, version: Version, only: Option<&[i32]>) -> Result<()> {
        let (pid, (event, is_running)) = (version.pid_column(), version.wait_event_sql());
        let whose = match only {
            Some(pids) => format!("{pid} = ANY (ARRAY{pids:?}::int[])"),
            None => format!("client_port IS NOT NULL AND {pid} <> pg_backend_pid()"),
        };
        // The state is read a little before the event, which is long for a short statement. So it must
        // not decide whether an event counts. The function costs half of what its view does.
        session.query(&format!(
            "PREPARE pgversus_waits AS SELECT {event} FROM {} WHERE {whose} AND coalesce({event} <> 'Client:ClientRead', {is_running})",
            version.activity_source_sql()
        ))?;
        // The first one loads what the others find ready.
        Waits::look(session).map(drop)
    }

    /// Each busy backend's event.
    pub fn look(session: &mut Connection) -> Result<Vec<Option<String>>> {
        session.query("EXECUTE pgversus_waits")?.iter().map(|row| Ok(row.optional(0)?)).collect()
    }

    pub fn note(&mut self, look: Vec<Option<String>>) {
        self.samples += 1;
        for event in look {
            *event.map_or(&mut self.running, |event| self.events.entry(event).or_default()) += 1;
        }
    }
}
