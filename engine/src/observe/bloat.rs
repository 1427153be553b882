//! How bloated a live database's system catalogs are. Everything runs in short, read-only transactions.

use super::relations::{self, IS_A_CATALOG};
use crate::store::{Bloat, Survey, Tool};
use crate::version::Version;
use crate::wire::{self, Connection, Row};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// Nobody is to wait for us, nor we for long. Ending the transaction undoes the settings, also behind a pooler.
const BEGIN: &str = "BEGIN READ ONLY; SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '30s'; \
                     SET LOCAL search_path = pg_catalog, pg_temp";
/// A larger catalog is not read whole.
const MOST_BYTES_SCANNED: u64 = 1 << 30;
const MOST_PAGES_INSPECTED: u64 = 200;

fn read_only<T>(session: &mut Connection, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    let outcome = session.query(BEGIN).map_err(Into::into).and_then(|_| work(session));
    let ended = session.query("ROLLBACK");
    outcome.and_then(|value| Ok(ended.map(|_| value)?))
}

/// None if the server refused it or gave up on it. The estimate then stands.
fn attempt(session: &mut Connection, sql: &str) -> Result<Option<Row>> {
    match read_only(session, |session| Ok(session.query_row(sql)?)) {
        Err(error) if matches!(error.downcast_ref(), Some(wire::Error::Server(error)) if !error.ends_the_session()) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Its quoted schema, if the role may use it. `case` has `{}` for that schema.
fn find(session: &mut Connection, extension: &str, case: &str) -> Result<(Tool, Option<String>)> {
    let sql = format!("SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = '{extension}'");
    let Some(row) = read_only(session, |session| Ok(session.query(&sql)?.pop()))? else {
        return Ok((Tool::NotInstalled, None));
    };
    let schema: String = row.get(0)?;
    Ok(match attempt(session, &case.replace("{}", &schema))? {
        Some(_) => (Tool::Used, Some(schema)),
        None => (Tool::NotPermitted, None),
    })
}

impl Survey {
    pub fn take(session: &mut Connection, version: Version) -> Result<Self> {
        let (mut catalogs, circumstances) = read_only(session, |session| {
            let circumstances = session.query_row(
                "SELECT current_setting('autovacuum'), extract(epoch FROM max(now() - xact_start)) FROM pg_stat_activity
                 WHERE datname = current_database() AND pid <> pg_backend_pid() AND query !~* '^(auto)?vacuum'",
            )?;
            Ok((estimates(session, version)?, circumstances))
        })
        .context("cannot read the catalogs")?;
        // The arguments' types are exact, so that nobody's function of the same name can be a better match.
        let (pgstattuple, counter) =
            find(session, "pgstattuple", "SELECT {}.pgstattuple('pg_am'::regclass)")?;
        let (pageinspect, inspector) =
            find(session, "pageinspect", "SELECT length({}.get_raw_page('pg_am'::text, 0))")?;
        for (name, bloat) in catalogs.iter_mut().filter(|(_, bloat)| bloat.pages > 0) {
            counter.iter().try_for_each(|schema| bloat.count(session, schema, name))?;
            inspector.iter().try_for_each(|schema| bloat.inspect(session, schema, name))?;
        }
        Ok(Survey {
            time: jiff::Timestamp::now(),
            catalogs,
            pgstattuple,
            pageinspect,
            autovacuum: circumstances.get::<String>(0)? == "on",
            oldest_transaction: circumstances.optional(1)?,
        })
    }
}

fn estimates(session: &mut Connection, version: Version) -> Result<BTreeMap<String, Bloat>> {
    let sizes = BTreeMap::from_iter(relations::catalogs(session, version)?);
    let rows = session.query(&format!(
        "SELECT c.relname, n_live_tup, greatest(reltuples, 0)::bigint, current_setting('block_size'),
                extract(epoch FROM greatest(last_vacuum, last_autovacuum))::bigint,
                extract(epoch FROM greatest(last_analyze, last_autoanalyze))::bigint,
                (SELECT sum((1 - null_frac) * avg_width) FROM pg_stats WHERE schemaname = 'pg_catalog' AND tablename = c.relname)
         FROM pg_class c JOIN pg_stat_sys_tables ON relid = c.oid WHERE {IS_A_CATALOG}"
    ))?;
    let mut catalogs = BTreeMap::new();
    for row in rows {
        let name: String = row.get(0)?;
        let Some(&relation) = sizes.get(&name) else { continue };
        let time = |column| anyhow::Ok(row.optional(column)?.map(jiff::Timestamp::from_second).transpose()?);
        let (last_vacuum, last_analyze) = (time(4)?, time(5)?);
        // Until one of those has come by, the statistics know only the changes since they began.
        let live_rows =
            row.get::<u64>(1)? + if last_vacuum.or(last_analyze).is_some() { 0 } else { row.get(2)? };
        // With its header and line pointer.
        let width = row.optional::<f64>(6)?.map(|columns| columns + 32.0);
        let bytes_of = |rows: u64| {
            width.map(|width| ((rows as f64 * width) as u64).min(relation.bytes)).or((rows == 0).then_some(0))
        };
        let bloat = Bloat {
            relation,
            pages: relation.bytes / row.get::<u64>(3)?.max(1),
            live_rows,
            live_bytes: bytes_of(live_rows),
            free_bytes: bytes_of(live_rows + relation.dead_rows).map(|used| relation.bytes - used),
            is_exact: relation.bytes == 0,
            rows_per_page: None,
            last_vacuum,
            last_analyze,
        };
        catalogs.insert(name, bloat);
    }
    Ok(catalogs)
}

impl Bloat {
    fn count(&mut self, session: &mut Connection, schema: &str, name: &str) -> Result<()> {
        let is_whole = self.relation.bytes <= MOST_BYTES_SCANNED;
        // The other skips the pages that are known to be clean.
        let (function, about) =
            if is_whole { ("pgstattuple", "") } else { ("pgstattuple_approx", "approx_") };
        let sql = format!(
            "SELECT {about}tuple_count, dead_tuple_count, {about}tuple_len, {about}free_space FROM {schema}.{function}('{name}'::regclass)"
        );
        if let Some(row) = attempt(session, &sql)? {
            (self.live_rows, self.relation.dead_rows) = (row.get(0)?, row.get(1)?);
            (self.live_bytes, self.free_bytes, self.is_exact) =
                (Some(row.get(2)?), Some(row.get(3)?), is_whole);
        }
        Ok(())
    }

    fn inspect(&mut self, session: &mut Connection, schema: &str, name: &str) -> Result<()> {
        let sql = format!(
            "SELECT min(n), max(n), avg(n), mode() WITHIN GROUP (ORDER BY n)
             FROM generate_series(0, {}, {}) page,
                  LATERAL (SELECT count(*) AS n FROM {schema}.heap_page_items({schema}.get_raw_page('{name}'::text, page))
                           WHERE lp_flags = 1) items",
            self.pages - 1,
            self.pages.div_ceil(MOST_PAGES_INSPECTED)
        );
        if let Some(row) = attempt(session, &sql)? {
            self.rows_per_page = Some([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]);
        }
        Ok(())
    }
}
