//! What a dump in plain SQL holds, and where. An archive's schema is read the same way, once turned into SQL.

use crate::bad_input;
use crate::experiment::{refuse_program, runs_a_program};
use anyhow::Result;
use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::Range;

/// Of a database's own settings, those that decide what a query means.
const CARRIED_SETTINGS: [&str; 4] = ["search_path", "timezone", "datestyle", "default_text_search_config"];

#[derive(Debug, Default)]
pub struct Contents {
    pub extensions: Vec<String>,
    /// Of CREATE DATABASE, such as `LC_COLLATE`. Without that statement, only the encoding is known.
    pub options: BTreeMap<String, String>,
    /// By name. Each is "name TO value".
    pub settings: BTreeMap<String, String>,
    /// What every session starts with.
    pub(super) preamble: Vec<u8>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub stage: Stage,
    pub range: Range<u64>,
    /// Old dumps set it between entries, for all that follow.
    pub search_path: Vec<u8>,
}

/// The entries of the middle two do not depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Schema,
    Data,
    Indexes,
    Rest,
}

impl Contents {
    /// `name` is for messages.
    pub fn read(name: &str, mut reader: impl BufRead, allow_shell: bool) -> Result<Self> {
        let (mut contents, mut bytes, mut search_path) = (Contents::default(), Vec::new(), Vec::new());
        let (mut end, mut number, mut in_copy_data, mut is_complete) = (0, 0, false, false);
        // Outside an object's entry are DROP, CREATE DATABASE and \connect, which must not run.
        let (mut in_an_object, mut is_past_the_schema, mut has_entries) = (false, false, false);
        while let length @ 1.. = {
            bytes.clear();
            reader.read_until(b'\n', &mut bytes)?
        } {
            let start = end;
            (end, number) = (end + length as u64, number + 1);
            let line = if in_copy_data { "".into() } else { String::from_utf8_lossy(bytes.trim_ascii_end()) };
            in_copy_data = match in_copy_data {
                true => bytes.trim_ascii_end() != b"\\.",
                false => line.starts_with("COPY ") && line.ends_with("FROM stdin;"),
            };
            if let Some(kind) = kind_of_entry(&line) {
                let stage = match kind {
                    "TABLE DATA" => Stage::Data,
                    "INDEX" | "CONSTRAINT" => Stage::Indexes,
                    _ if is_past_the_schema => Stage::Rest,
                    _ => Stage::Schema,
                };
                (in_an_object, has_entries) = (!kind.starts_with("DATABASE"), true);
                is_past_the_schema |= stage != Stage::Schema;
                let entry = Entry { stage, range: start..end, search_path: search_path.clone() };
                contents.entries.extend(in_an_object.then_some(entry));
            } else if line.starts_with("SET search_path = ") && line.ends_with("pg_catalog;") {
                search_path.clone_from(&bytes);
            } else if line == "-- PostgreSQL database cluster dump" {
                return Err(bad_input!(
                    "{name} is a whole cluster's\nhint: dump the one database, with pg_dump"
                ));
            } else if line == "-- PostgreSQL database dump complete" {
                (is_complete, in_an_object) = (true, false);
            } else if let Some(rest) = line.strip_prefix("CREATE EXTENSION IF NOT EXISTS ") {
                contents.extensions.extend(
                    rest.split(" WITH SCHEMA ").next().map(|it| it.trim_matches(['"', ';']).to_owned()),
                );
            } else if !in_an_object {
                contents.note_outside_objects(&line, &bytes, has_entries);
            } else if !allow_shell
                && line.starts_with(['\\', 'C'])
                && runs_a_program(&line.to_ascii_lowercase())
            {
                return Err(refuse_program().context(format!("{name}:{number}")));
            }
            contents
                .entries
                .last_mut()
                .filter(|_| in_an_object)
                .into_iter()
                .for_each(|entry| entry.range.end = end);
        }
        match (has_entries, is_complete) {
            (false, _) => Err(bad_input!(
                "{name} is no dump of pg_dump, or an empty one\nhint: other SQL goes with --setup"
            )),
            (_, false) => Err(bad_input!(
                "{name} is cut off: it lacks pg_dump's last lines\nhint: dump or copy it again"
            )),
            _ => Ok(contents),
        }
    }

    fn note_outside_objects(&mut self, line: &str, bytes: &[u8], is_past_the_start: bool) {
        if let Some(encoding) = line.strip_prefix("SET client_encoding = ") {
            self.options.entry("ENCODING".into()).or_insert(encoding.trim_matches(['\'', ';']).into());
        }
        if line.starts_with("SET ") || line.starts_with("SELECT pg_catalog.set_config(") {
            self.preamble.extend(if is_past_the_start { &[][..] } else { bytes });
        } else if let Some((_, options)) =
            line.split_once(" WITH TEMPLATE = template0").filter(|_| line.starts_with("CREATE DATABASE "))
        {
            let words = shlex::split(options.trim_end_matches(';')).unwrap_or_default();
            self.options.extend(words.chunks_exact(3).map(|three| (three[0].clone(), three[2].clone())));
        } else if let Some((_, setting)) =
            line.split_once(" SET ").filter(|_| line.starts_with("ALTER DATABASE "))
        {
            let name = setting.split(' ').next().unwrap_or_default().trim_matches('"').to_ascii_lowercase();
            self.settings.extend(
                CARRIED_SETTINGS
                    .contains(&name.as_str())
                    .then(|| (name, setting.trim_end_matches(';').to_owned())),
            );
        }
    }
}

/// "TABLE" for `-- Name: orders; Type: TABLE; Schema: public; Owner: app`.
fn kind_of_entry(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("-- Name: ").or(line.strip_prefix("-- Data for Name: "))?;
    Some(rest.rsplit_once("; Type: ")?.1.split_once("; Schema: ")?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = "\\restrict key
SET client_encoding = 'UTF8';
DROP DATABASE app;
-- Name: app; Type: DATABASE; Schema: -; Owner: a
CREATE DATABASE app WITH TEMPLATE = template0 ENCODING = 'LATIN1' LOCALE_PROVIDER = libc LOCALE = 'de_DE';
ALTER DATABASE app SET search_path TO 'shop', 'public';
ALTER DATABASE app SET work_mem TO '1GB';
\\connect app
-- Name: uuid-ossp; Type: EXTENSION; Schema: -; Owner: -
CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\" WITH SCHEMA public;
SET search_path = shop, pg_catalog;
-- Data for Name: t; Type: TABLE DATA; Schema: shop; Owner: a
COPY t (a) FROM stdin;
-- Name: i; Type: INDEX; Schema: shop; Owner: a
\\! ls
\\.
-- Name: f; Type: FK CONSTRAINT; Schema: shop; Owner: a
-- PostgreSQL database dump complete
\\unrestrict key
";

    #[test]
    fn only_objects_are_entries_and_data_is_never_taken_for_one() {
        for text in [DUMP.to_owned(), DUMP.replace('\n', "\r\n")] {
            let contents = Contents::read("d", text.as_bytes(), false).unwrap();
            let entry = |entry: &Entry| {
                let lines = text[entry.range.start as usize..entry.range.end as usize].lines().count();
                (entry.stage, lines, !entry.search_path.is_empty())
            };
            assert_eq!(
                Vec::from_iter(contents.entries.iter().map(entry)),
                [(Stage::Schema, 3, false), (Stage::Data, 5, true), (Stage::Rest, 1, true)]
            );
            assert_eq!(contents.preamble.trim_ascii(), b"SET client_encoding = 'UTF8';");
            assert_eq!([&contents.options["ENCODING"], &contents.options["LOCALE"]], ["LATIN1", "de_DE"]);
            assert_eq!(
                [contents.extensions, Vec::from_iter(contents.settings.values().cloned())],
                [["uuid-ossp"], ["search_path TO 'shop', 'public'"]]
            );
        }
    }

    #[test]
    fn a_dump_that_is_cut_off_or_runs_a_program_is_refused() {
        let refusal = |text: &str| format!("{:#}", Contents::read("d", text.as_bytes(), false).unwrap_err());
        assert!(refusal(&DUMP[..DUMP.len() - 60]).contains("cut off"));
        assert!(refusal(&DUMP.replace("COPY t", "-- t")).starts_with("d:15: this line would run a program"));
        assert!(refusal("CREATE TABLE t ();").contains("--setup"));
    }
}
