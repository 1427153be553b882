//! The files or the server that a workload is captured from.

use super::log::{LogEntry, RecordReader, Sessions};
use super::omission::Omission;
use super::statistics;
use super::tally::QueryTally;
use crate::conninfo::Conninfo;
use crate::host::packed;
use crate::progress::Status;
use crate::{bad_input, words};
use anyhow::Result;
use encoding_rs::Encoding;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// If no statement was quicker, the log probably has a threshold. In milliseconds.
const SLOW: f64 = 1.0;
const START_BYTES: u64 = 1 << 14;

pub struct CaptureRequest {
    /// Files and folders, or one connection string.
    pub sources: Vec<String>,
    pub time: Option<Duration>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub most_queries: usize,
}

#[derive(Default)]
pub struct SourceContents {
    pub tally: QueryTally,
    /// That of the connection.
    pub database: Option<String>,
    pub has_users: bool,
    pub remarks: Vec<String>,
}

pub fn read(request: &CaptureRequest) -> Result<SourceContents> {
    let is_a_server =
        |source: &String| source.contains("://") || (source.contains('=') && !Path::new(source).exists());
    match &request.sources[..] {
        [source] if is_a_server(source) => {
            let (rows, database) = statistics::read_server(&Conninfo::parse(source)?, request.time)?;
            let tally = statistics::tally(rows, request.user.as_deref());
            Ok(SourceContents { tally, database: Some(database), has_users: true, remarks: Vec::new() })
        }
        sources if sources.iter().any(is_a_server) => {
            Err(bad_input!("a server is captured by itself\nhint: give one URI, or only files"))
        }
        _ if request.time.is_some() => {
            Err(bad_input!("--for is for a server, whose statistics are read twice\nhint: leave it out"))
        }
        sources => read_files(sources, request),
    }
}

fn read_files(sources: &[String], request: &CaptureRequest) -> Result<SourceContents> {
    let (paths, mut remarks) = in_order(sources)?;
    let (mut sessions, mut rows) = (Sessions::of_user(request.user.as_deref()), None::<Vec<_>>);
    let mut take = |entry: &LogEntry| sessions.take(entry);
    let size = |path: &PathBuf| path.metadata().map_or(0, |found| found.len());
    let (mut status, total, mut done) = (Status::start(), paths.iter().map(size).sum::<u64>(), 0);
    let (mut unreadable_lines, mut has_a_log) = (0, false);
    for path in &paths {
        let name = path.display().to_string();
        let unreadable = |error| bad_input!("cannot read {name}: {error}");
        let file = File::open(path).map_err(unreadable)?;
        let mut position = file.try_clone()?;
        let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(request.encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .bom_override(true)
            .build(packed::unpack(file).map_err(unreadable)?.0);
        let mut start = Vec::new();
        let damage = (&mut text).take(START_BYTES).read_to_end(&mut start).err();
        let text: Box<dyn BufRead> = Box::new(BufReader::with_capacity(1 << 16, (&start[..]).chain(text)));
        if let Some(error) = damage.filter(|_| start.is_empty()) {
            return Err(unreadable(error));
        } else if statistics::header(&start).is_some() {
            rows.get_or_insert_default().extend(statistics::read_export(&name, text)?);
        } else {
            let mut reader = RecordReader::new(&mut take);
            reader.read(text, || {
                let read = done + position.stream_position().unwrap_or(0);
                status.show(
                    read as f64 / total as f64,
                    &format!("Reading {name}: {} so far", words::bytes(read)),
                );
            })?;
            (unreadable_lines, has_a_log) = (unreadable_lines + reader.unreadable_lines, true);
        }
        done += size(path);
    }
    if let Some(rows) = rows {
        if has_a_log {
            return Err(bad_input!(
                "a log and pg_stat_statements would count the same calls twice\nhint: give only one of them"
            ));
        }
        let has_users = rows.iter().any(statistics::StatisticsRow::has_a_user);
        return Ok(SourceContents {
            tally: statistics::tally(rows, request.user.as_deref()),
            database: None,
            has_users,
            remarks,
        });
    }
    let mut tally = sessions.end();
    tally.leave_out(Omission::UnreadableLine, unreadable_lines);
    remarks.extend(sessions.lacks_sessions.then(|| {
        "The log's lines do not name their session, so each statement is a query of its own. \
         With %p in log_line_prefix, transactions stay together."
            .to_owned()
    }));
    remarks.extend(sessions.quickest.filter(|quickest| *quickest >= SLOW).map(|quickest| {
        format!(
            "No statement took under {}, so the log probably holds only slow ones. The shares are then not those of \
             the whole workload, which log_min_duration_statement = 0 would give.",
            words::micros(quickest * 1e3)
        )
    }));
    Ok(SourceContents { tally, database: None, has_users: sessions.has_users, remarks })
}

/// The oldest first, since a transaction may go on in the next. Also says which were passed over.
fn in_order(sources: &[String]) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let mut paths = Vec::new();
    for source in sources {
        let path = Path::new(if source == "-" { "/dev/stdin" } else { source });
        match path.metadata().map_err(|error| bad_input!("cannot read {source}: {error}"))?.is_dir() {
            true => paths.extend(
                fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file()),
            ),
            false => paths.push(path.to_owned()),
        }
    }
    paths.sort_by_key(|path| (path.metadata().and_then(|found| found.modified()).ok(), path.clone()));
    paths.dedup();
    // With several of log_destination, each entry is in each format.
    let (all, mut remarks) = (paths.clone(), Vec::new());
    paths.retain(|path| {
        let has_ending = |ending: &&str| path.extension().is_some_and(|own| own == *ending);
        let better = ["json", "csv", "log"].into_iter().take_while(|ending| !has_ending(ending));
        let twin = better.map(|ending| path.with_extension(ending)).find(|twin| all.contains(twin));
        remarks.extend(twin.iter().map(|twin| {
            format!("{} was passed over, since {} is the same log.", path.display(), twin.display())
        }));
        twin.is_none()
    });
    remarks.truncate(1);
    Ok((paths, remarks))
}
