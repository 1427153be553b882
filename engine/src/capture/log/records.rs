//! From a log's bytes to its entries. Each line shows its own format, so files may have been joined or cut anywhere.

use super::entry::LogEntry;
use super::prefix;
use crate::host::interrupt;
use anyhow::Result;
use serde::Deserialize;
use std::borrow::Cow;
use std::io::{BufRead, Read};

/// Of a line, and of an entry. A longer one is passed over.
const LONGEST: usize = 4 << 20;
/// Of csvlog, counted from 0.
const CSV_COLUMNS: usize = 26;
const FEWEST_CSV_COLUMNS: usize = 22;

/// The entry that further lines may belong to.
#[derive(Clone, Copy, Default, PartialEq)]
enum OpenEntry {
    #[default]
    Nothing,
    /// With the part that its last line went to, if that is wanted.
    Stderr(Option<usize>),
    Csv,
}

pub struct RecordReader<'a> {
    take: &'a mut dyn FnMut(&LogEntry),
    pub unreadable_lines: u64,
    open: OpenEntry,
    lines: u64,
    is_damaged: bool,
    severity: &'static str,
    /// Of stderr: the prefix, message, detail and statement. Of csvlog: the record, and its fields.
    parts: [Vec<u8>; 4],
    csv: csv_core::Reader,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonEntry<'a> {
    pid: Option<u32>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    #[serde(borrow)]
    dbname: Cow<'a, str>,
    #[serde(borrow)]
    error_severity: Cow<'a, str>,
    #[serde(borrow)]
    message: Cow<'a, str>,
    #[serde(borrow)]
    detail: Cow<'a, str>,
    #[serde(borrow)]
    statement: Cow<'a, str>,
    query_id: Option<i64>,
    /// Cloud SQL's export, which holds a stderr entry.
    #[serde(rename = "textPayload")]
    text_payload: Option<String>,
}

impl<'a> RecordReader<'a> {
    pub fn new(take: &'a mut dyn FnMut(&LogEntry)) -> Self {
        let (unreadable_lines, open, lines, is_damaged, severity, parts) = Default::default();
        RecordReader {
            take,
            unreadable_lines,
            open,
            lines,
            is_damaged,
            severity,
            parts,
            csv: csv_core::Reader::new(),
        }
    }

    /// `progress` is called now and then. A packed file that is cut off or damaged gives what comes before.
    pub fn read(&mut self, mut file: impl BufRead, mut progress: impl FnMut()) -> Result<()> {
        let (mut line, mut is_overlong) = (Vec::new(), false);
        for number in 0u64.. {
            if number % 4096 == 0 || is_overlong {
                interrupt::check()?;
                progress();
            }
            line.clear();
            let is_broken = (&mut file).take(LONGEST as u64).read_until(b'\n', &mut line).is_err();
            let Some(whole) = line.strip_suffix(b"\n") else {
                let is_last = is_broken || line.len() < LONGEST;
                if (is_broken || !line.is_empty()) && !is_overlong {
                    // What is left of it could pass for a shorter statement.
                    self.line(&line);
                    self.is_damaged |= self.open != OpenEntry::Nothing && !line.is_empty();
                    self.unreadable_lines += u64::from(line.is_empty());
                    self.close();
                }
                if is_last {
                    break;
                }
                is_overlong = true;
                continue;
            };
            if !std::mem::take(&mut is_overlong) {
                self.line(whole.strip_suffix(b"\r").unwrap_or(whole));
            }
        }
        self.close();
        Ok(())
    }

    fn line(&mut self, mut line: &[u8]) {
        // A crash or a rotation by truncating leaves zeros, and the next entry follows them directly.
        if let Some(last) = memchr::memrchr(0, line) {
            self.is_damaged |=
                self.open == OpenEntry::Csv || (self.open != OpenEntry::Nothing && line[0] == b'\t');
            self.close();
            self.unreadable_lines += 1;
            line = &line[last + 1..];
            if prefix::label(line).is_none() && !starts_a_csv_record(line) && !line.starts_with(b"{\"") {
                return;
            }
        }
        match (line, self.open) {
            _ if starts_a_csv_record(line) => {
                self.begin(OpenEntry::Csv);
                self.add_to_csv(line);
            }
            ([b'{', b'"', b't', b'i', b'm', b'e', b's', b't', b'a', b'm', b'p', b'"', ..], _) => {
                self.json(line)
            }
            (_, OpenEntry::Csv) => self.add_to_csv(line),
            ([b'\t' | b' ', rest @ ..], OpenEntry::Stderr(_))
                if line[0] == b'\t' || prefix::label(line).is_none() =>
            {
                self.add_to_part(rest);
            }
            ([b'{', ..], _) => self.json(line),
            ([], _) => {}
            _ => self.stderr(line),
        }
    }

    fn stderr(&mut self, line: &[u8]) {
        let Some((label, place)) = prefix::label(line) else {
            // A collector puts its own prefix before every line of an entry.
            let start = &self.parts[0][..self.parts[0].len().min(4)];
            let may_go_on = self.open != OpenEntry::Nothing && !start.is_empty() && line.starts_with(start);
            if let Some(tab) = memchr::memchr(b'\t', line).filter(|_| may_go_on) {
                return self.add_to_part(&line[tab + 1..]);
            }
            self.is_damaged |= may_go_on && memchr::memmem::find(line, b"#011").is_some();
            self.unreadable_lines += 1;
            return self.close();
        };
        let part = match label {
            "DETAIL" => Some(2),
            "STATEMENT" => Some(3),
            "HINT" | "CONTEXT" | "LOCATION" | "QUERY" | "BACKTRACE" => None,
            _ => {
                self.begin(OpenEntry::Stderr(None));
                self.severity = label;
                self.parts[0].extend_from_slice(&line[..place.start]);
                Some(1)
            }
        };
        // The server writes an entry's lines at once, so they follow one another.
        if self.open != OpenEntry::Nothing {
            (self.open, self.lines) = (OpenEntry::Stderr(part), self.lines + 1);
            if let Some(part) = part {
                self.parts[part].clear();
                self.parts[part].extend_from_slice(&line[place.end + 3..]);
            }
        }
    }

    fn add_to_part(&mut self, line: &[u8]) {
        self.lines += 1;
        if let OpenEntry::Stderr(Some(part)) = self.open {
            self.is_damaged |= self.parts[part].len() > LONGEST;
            if !self.is_damaged {
                self.parts[part].push(b'\n');
                self.parts[part].extend_from_slice(line);
            }
        }
    }

    fn add_to_csv(&mut self, line: &[u8]) {
        // Its first line opens a quote and its last closes one, unless it has only one.
        let is_whole = (memchr::memchr_iter(b'"', line).count() % 2 == 1) == (self.lines > 0);
        self.parts[0].extend_from_slice(line);
        self.parts[0].push(b'\n');
        self.lines += 1;
        if is_whole || self.parts[0].len() > LONGEST {
            self.is_damaged |= !is_whole || self.take_csv().is_none();
            self.open = OpenEntry::Nothing;
            self.close();
        }
    }

    fn take_csv(&mut self) -> Option<()> {
        let ([record, fields, ..], mut ends) = (&mut self.parts, [0; CSV_COLUMNS * 2]);
        fields.resize(record.len(), 0);
        self.csv.reset();
        let (outcome, _, length, count) = self.csv.read_record(record, fields, &mut ends);
        if outcome != csv_core::ReadRecordResult::Record
            || !(FEWEST_CSV_COLUMNS..CSV_COLUMNS + 4).contains(&count)
        {
            return None;
        }
        let fields = str::from_utf8(&fields[..length]).ok()?;
        let field = |index: usize| {
            fields.get(ends[index - 1]..ends[index]).filter(|_| index < count).unwrap_or_default()
        };
        (self.take)(&LogEntry {
            user: field(1),
            database: field(2),
            session: field(3),
            severity: field(11),
            message: field(13),
            detail: field(14),
            statement: field(19),
            query_id: field(CSV_COLUMNS - 1).parse().ok(),
        });
        Some(())
    }

    fn json(&mut self, line: &[u8]) {
        match serde_json::from_slice::<JsonEntry>(line) {
            Ok(JsonEntry { text_payload: Some(text), .. }) => {
                let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
                self.stderr(first.as_bytes());
                rest.lines()
                    .for_each(|line| self.add_to_part(line.strip_prefix('\t').unwrap_or(line).as_bytes()));
            }
            Ok(entry) if !entry.error_severity.is_empty() => {
                self.close();
                (self.take)(&LogEntry {
                    session: entry.pid.map(|pid| pid.to_string()).as_deref().unwrap_or_default(),
                    user: &entry.user,
                    database: &entry.dbname,
                    severity: &entry.error_severity,
                    message: &entry.message,
                    detail: &entry.detail,
                    statement: &entry.statement,
                    query_id: entry.query_id,
                });
            }
            _ => {
                self.close();
                self.unreadable_lines += 1;
            }
        }
    }

    fn begin(&mut self, open: OpenEntry) {
        self.close();
        self.open = open;
    }

    /// A csvlog record that is still open has lost its end.
    fn close(&mut self) {
        let is_read = match self.open {
            _ if self.is_damaged => false,
            OpenEntry::Nothing => true,
            OpenEntry::Stderr(_) => self.take_stderr().is_some(),
            OpenEntry::Csv => false,
        };
        self.unreadable_lines += if is_read { 0 } else { self.lines };
        (self.open, self.lines, self.is_damaged) = Default::default();
        self.parts.iter_mut().for_each(Vec::clear);
    }

    fn take_stderr(&mut self) -> Option<()> {
        let [start, message, detail, statement] = self.parts.each_ref().map(|part| str::from_utf8(part).ok());
        let [session, user, database] = prefix::fields(start?);
        let (severity, message, detail, statement) = (self.severity, message?, detail?, statement?);
        (self.take)(&LogEntry {
            session,
            user,
            database,
            severity,
            message,
            detail,
            statement,
            query_id: None,
        });
        Some(())
    }
}

/// `2026-12-29 04:02:09.482 UTC,` and then a quoted user, or none.
fn starts_a_csv_record(line: &[u8]) -> bool {
    let Some((time, rest)) = line.split_first_chunk::<24>() else { return false };
    let zone = rest.iter().take(8).position(|byte| *byte == b',');
    [time[4], time[10], time[19], time[23]] == *b"- . "
        && zone
            .is_some_and(|end| !rest[..end].contains(&b' ') && matches!(rest.get(end + 1), Some(b'"' | b',')))
}
