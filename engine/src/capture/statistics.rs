//! pg_stat_statements, from a CSV export or from a server. Its columns are read by name.

use super::omission::Omission;
use super::repair::repair;
use super::statements::{Logged, StatementReader};
use super::tally::{CallFigures, QueryTally};
use crate::conninfo::Conninfo;
use crate::host::interrupt;
use crate::wire::{self, Connection};
use crate::{bad_input, progress, words};
use anyhow::Result;
use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, Instant};

pub const LARGEST_EXPORT: u64 = 256 << 20;
/// Our own statements are counted in the view too.
const MARK: &str = "/* pgversus capture */";
const TEXT_IS_HIDDEN: &str = "<insufficient privilege>";

pub struct StatisticsRow {
    /// What tells it from the others, and from one that took its place.
    key: String,
    database: String,
    user: String,
    is_top_level: bool,
    text: String,
    recorded: CallFigures,
}

/// The sign between the columns, and the place of the line that names them, if `start` is that of an export.
pub fn header(start: &[u8]) -> Option<(u8, usize)> {
    let mut offset = 0;
    for line in start.split_inclusive(|byte| b"\r\n".contains(byte)).take(20) {
        let line_start = offset;
        offset += line.len();
        let has = |sign: u8, name: &str| {
            line.split(|byte| *byte == sign).any(|cell| plain(&String::from_utf8_lossy(cell)) == name)
        };
        if let Some(sign) = b",;\t|".iter().find(|sign| has(**sign, "query") && has(**sign, "calls")) {
            return Some((*sign, line_start));
        }
    }
    None
}

fn plain(name: &str) -> String {
    name.trim().trim_matches('"').trim().to_lowercase().replace(' ', "_")
}

pub fn read_export(name: &str, file: impl Read) -> Result<Vec<StatisticsRow>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_EXPORT + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| bad_input!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > LARGEST_EXPORT {
        return Err(bad_input!(
            "{name} is larger than 256 MiB\nhint: export only the rows with the most calls and time"
        ));
    }
    let (separator, start) = header(&bytes).unwrap_or((b',', 0));
    let lines_before = |end: usize| memchr::memchr_iter(b'\n', &bytes[..end]).count();
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(&bytes[start..]);
    let names =
        Vec::from_iter(reader.byte_headers()?.iter().map(|name| plain(&String::from_utf8_lossy(name))));
    let mut rows = Vec::new();
    for record in reader.byte_records() {
        let record = record?;
        let mistake = |problem: &str, hint: &str| {
            let line = lines_before(start + record.position().map_or(0, |it| it.byte() as usize)) + 1;
            bad_input!("{name}:{line}: {problem}\nhint: {hint}")
        };
        let Ok(cells) =
            record.iter().map(|cell| str::from_utf8(cell).map(str::trim)).collect::<Result<Vec<_>, _>>()
        else {
            return Err(mistake("this line is not UTF-8", "name the file's encoding with --encoding"));
        };
        let filled = Vec::from_iter(cells.iter().filter(|cell| !cell.is_empty()));
        // psql ends with a count of the rows.
        if filled.len() <= 1 && filled.iter().all(|cell| cell.starts_with('(') && cell.ends_with(')')) {
            continue;
        }
        let row = StatisticsRow::of(&names, &cells).ok_or_else(|| {
            let hint = "export it with \\copy (SELECT * FROM pg_stat_statements) TO FILE CSV HEADER, and leave the numbers as they are";
            mistake("this line has no count of calls in its place, or other columns than the first", hint)
        })?;
        rows.push(row);
    }
    Ok(rows)
}

impl StatisticsRow {
    fn of(names: &[String], cells: &[&str]) -> Option<Self> {
        let cell = |choices: &[&str]| {
            choices
                .iter()
                .find_map(|choice| cells.get(names.iter().position(|name| name == choice)?).copied())
        };
        let text = |choices: &[&str]| cell(choices).unwrap_or_default().to_owned();
        let count = |name: &str| whole_number(cell(&[name])?).map(|count| count as f64);
        let used = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let time = cell(&["total_exec_time", "total_time"]).and_then(|it| it.replace(',', ".").parse().ok());
        Some(StatisticsRow {
            key: ["userid", "dbid", "queryid", "toplevel", "stats_since"].map(|name| text(&[name])).join(" "),
            database: text(&["datname", "database", "dbid"]),
            user: text(&["rolname", "usename", "user", "userid"]),
            is_top_level: !["f", "false"].contains(&text(&["toplevel"]).to_lowercase().as_str()),
            text: cell(&["query"]).filter(|_| used <= names.len())?.replace("\r\n", "\n"),
            recorded: CallFigures {
                calls: whole_number(cell(&["calls"])?)?,
                milliseconds: time.filter(|it: &f64| it.is_finite()).unwrap_or(0.0),
                rows: count("rows"),
                buffers: count("shared_blks_hit")
                    .zip(count("shared_blks_read"))
                    .map(|(hit, read)| hit + read),
            },
        })
    }

    pub fn has_a_user(&self) -> bool {
        !self.user.is_empty()
    }
}

/// A spreadsheet may have marked its thousands, or given it decimals.
fn whole_number(text: &str) -> Option<u64> {
    let mut groups = Vec::from_iter(text.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'']));
    groups.pop_if(|last| ["0", "00"].contains(last) && last.len() < text.len());
    groups[1..].iter().all(|group| group.len() == 3).then(|| groups.concat().parse().ok())?
}

/// With `time`, the difference of two looks. Also returns the connection's database.
pub fn read_server(conninfo: &Conninfo, time: Option<Duration>) -> Result<(Vec<StatisticsRow>, String)> {
    let (located, mut session) = wire::locate(conninfo)?;
    let first = look(&mut session)?;
    let Some(time) = time else { return Ok((first, located.target.database)) };
    drop(session);
    progress::note(&format!("Looking again in {}", words::span(time)));
    interrupt::sleep_until(Instant::now() + time)?;
    let before = HashMap::<_, _>::from_iter(first.into_iter().map(|row| (row.key, row.recorded)));
    let mut rows = look(&mut located.target.connect_and_watch()?)?;
    for StatisticsRow { key, recorded, .. } in &mut rows {
        // With fewer calls, it has been reset or evicted meanwhile.
        if let Some(earlier) = before.get(key).filter(|earlier| earlier.calls <= recorded.calls) {
            let less = |now: Option<f64>, then: Option<f64>| Some(now? - then?);
            *recorded = CallFigures {
                calls: recorded.calls - earlier.calls,
                milliseconds: recorded.milliseconds - earlier.milliseconds,
                rows: less(recorded.rows, earlier.rows),
                buffers: less(recorded.buffers, earlier.buffers),
            };
        }
    }
    Ok((rows, located.target.database))
}

fn look(session: &mut Connection) -> Result<Vec<StatisticsRow>> {
    const COPY_DATA: u8 = b'd';
    let found = session.query(&format!(
        "SELECT {MARK} pg_catalog.quote_ident(nspname) FROM pg_catalog.pg_extension e
         JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace WHERE extname = 'pg_stat_statements'"
    ))?;
    let Some(schema) = found.first().map(|row| row.get::<String>(0)).transpose()? else {
        return Err(bad_input!(
            "this database does not have the extension pg_stat_statements\n\
             hint: connect to one that has, and name the wanted one with --database; or run CREATE EXTENSION pg_stat_statements"
        ));
    };
    let mut export = Vec::new();
    let sql = format!(
        "COPY {MARK} (SELECT s.*, datname, rolname FROM {schema}.pg_stat_statements s
         LEFT JOIN pg_catalog.pg_database d ON d.oid = dbid LEFT JOIN pg_catalog.pg_roles r ON r.oid = userid) TO STDOUT CSV HEADER"
    );
    session
        .stream(&sql, |frame| export.extend(frame.body.iter().filter(|_| frame.tag == COPY_DATA)))
        .map_err(|error| bad_input!("cannot read pg_stat_statements: {error}"))?;
    // Those whose text is hidden have no query id either, and so become one row.
    let mut rows = HashMap::<String, StatisticsRow>::new();
    for row in read_export("pg_stat_statements", &export[..])? {
        match rows.get_mut(&row.key) {
            Some(known) => known.recorded += row.recorded,
            None => drop(rows.insert(row.key.clone(), row)),
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(rows)
}

pub fn tally(rows: Vec<StatisticsRow>, user: Option<&str>) -> QueryTally {
    let (mut reader, mut tally) = (StatementReader::default(), QueryTally::default());
    for row in rows.into_iter().filter(|row| row.recorded.calls > 0 && !row.text.contains(MARK)) {
        let (sql, guesses) = repair(&row.text);
        let omission = match &reader.read_all(&sql, &[], None)[..] {
            _ if user.is_some_and(|user| user != row.user) => Omission::OtherUser,
            _ if !row.is_top_level => Omission::Nested,
            _ if row.text.is_empty() || row.text == TEXT_IS_HIDDEN => Omission::HiddenText,
            [Logged::Query(call)] if !call.form.name.is_empty() => {
                tally.add(&row.database.into(), std::slice::from_ref(call), true, row.recorded).guesses =
                    guesses;
                continue;
            }
            [Logged::LeftOut(omission)] => *omission,
            [Logged::Set { .. } | Logged::Query(_)] => Omission::SessionCommand,
            [_] => Omission::TransactionControl,
            _ => Omission::Unparsed,
        };
        tally.leave_out(omission, row.recorded.calls);
    }
    tally
}
