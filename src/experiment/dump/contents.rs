//! What a dump in plain SQL holds, and where. An archive's schema is read the same way, once turned into SQL.

use super::schedule::{Entry, Schedule};
use super::{DumpedSetting, Roles, unreadable};
use crate::experiment::setup::database_in;
use crate::experiment::{DATABASE, refuse_program};
use crate::host::interrupt;
use crate::script::psql::{self, Kind, Piece, Pieces, unquoted};
use crate::{bad_input, words};
use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Their functions can do no more than SQL can.
const TRUSTED_LANGUAGES: [&str; 7] = ["sql", "plpgsql", "plperl", "pltcl", "plv8", "pllua", "internal"];

/// What a build may have been compiled without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Icu,
    Lz4,
}

/// Of the one database that is to be restored.
#[derive(Debug, Default)]
pub struct Contents {
    pub extensions: Vec<String>,
    pub features: BTreeSet<Feature>,
    /// The first thing, other than an extension, by which it could connect elsewhere.
    pub reaches_out: Option<String>,
    /// Of CREATE DATABASE, such as `LC_COLLATE`. Without that statement, only the encoding is known.
    pub options: BTreeMap<String, String>,
    /// Its owner and grants, as statements about our database.
    pub privileges: Vec<String>,
    pub has_row_security: bool,
    pub roles: Roles,
    schedule: Schedule,
    /// Until then, a DROP is one of those that `--clean` begins with.
    has_objects: bool,
}

/// Goes through a dump, which may be of several databases.
#[derive(Default)]
struct Reader {
    /// The name is empty until the dump connects.
    databases: BTreeMap<String, Contents>,
    current: String,
    roles: Roles,
    /// The SET statements in force, each with its setting's name, and all of them joined.
    sets: Vec<(String, Vec<u8>)>,
    session: Arc<[u8]>,
    encoding: Option<&'static Encoding>,
    /// How often pg_dump's and pg_dumpall's first and last lines were seen.
    begun: [usize; 2],
    ended: [usize; 2],
    /// The last piece went into the schedule.
    follows_on: bool,
    /// A BEGIN that was the last statement.
    begin: Option<Range<u64>>,
    is_in_large_objects: bool,
}

impl Contents {
    /// `path` is for messages. `roles` are those of the globals.
    pub(super) fn read(
        path: &Path,
        text: impl BufRead,
        roles: Roles,
        wanted: Option<&str>,
        allow_shell: bool,
    ) -> Result<Self> {
        let (name, mut reader) =
            (path.display(), Reader { roles, ..Reader::default() }.read(path, text, allow_shell)?);
        let chosen = reader.choose(wanted).map_err(|problem| bad_input!("{name} {problem}"))?;
        let mut contents = reader.databases.remove(&chosen).unwrap_or_default();
        // A dump without --create does not say whose objects they are, but a statement that was added may.
        let mentioned =
            Vec::from_iter(reader.databases.keys().filter(|it| !it.is_empty()).map(String::as_str));
        let own = match (chosen.as_str(), wanted, &mentioned[..]) {
            ("", None, [_, _, ..]) => {
                return Err(bad_input!(
                    "{name} has statements about the databases {}, and does not say which is its own\nhint: name it with --database",
                    words::list(&mentioned, "and")
                ));
            }
            ("", Some(own), _) | ("", None, &[own]) | (own, ..) => own.to_owned(),
        };
        if let Some(about) = reader.databases.remove(&own) {
            contents.options.extend(about.options);
            contents.privileges.extend(about.privileges);
        }
        reader.roles.settings.retain(|setting| setting.database.as_ref().is_none_or(|name| *name == own));
        Ok(Contents { roles: reader.roles, ..contents })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.schedule.entries
    }

    fn note(&mut self, words: &[&str], text: &str) {
        let (first, has) = (words.first().copied(), |word: &str| words.contains(&word));
        self.has_objects |= matches!(first, Some("create" | "copy" | "insert"))
            && !words.starts_with(&["create", "or", "replace", "view"]);
        match words {
            ["insert" | "copy" | "comment", ..] => return,
            ["create", "extension", "if", "not", "exists", name, ..] | ["create", "extension", name, ..] => {
                self.extensions.push(unquoted(name));
            }
            ["alter", "table", .., "enable", "row", "level", "security"] => self.has_row_security = true,
            _ => {}
        }
        let inner = Vec::from_iter(psql::tokens(text).map(str::to_ascii_lowercase));
        let acts_on_rows = first == Some("create")
            && (has("trigger") || has("rule"))
            && has("on")
            && !has("returns")
            && !has("event");
        if acts_on_rows || (words.get(1) == Some(&"table") && inner.iter().any(|word| word == "references")) {
            self.schedule.note_effects_of_rows();
        }
        let is_icus = |name: &str| name.ends_with("-x-icu\"");
        for index in 0..inner.len() {
            self.features.extend(
                match &Vec::from_iter(inner[index..].iter().take(4).map(String::as_str))[..] {
                    ["provider", "=", "icu" | "'icu'", ..] if has("collation") => Some(Feature::Icu),
                    ["collate", name, ..] | ["collate", _, ".", name] if is_icus(name) => Some(Feature::Icu),
                    ["compression", "lz4", ..] => Some(Feature::Lz4),
                    _ => None,
                },
            );
        }
        let is_a_routine =
            first == Some("do") || (first == Some("create") && (has("function") || has("procedure")));
        let language = words
            .windows(2)
            .find(|two| is_a_routine && two[0] == "language")
            .map(|two| unquoted(two[1]).to_lowercase());
        let way_out = match (words, language) {
            (["create", "server", ..], _) => Some("a foreign server".to_owned()),
            (_, Some(name)) if !TRUSTED_LANGUAGES.contains(&name.as_str()) => {
                Some(format!("a function in the language {name}"))
            }
            _ => psql::copies_with_a_program(text, is_a_routine)
                .then(|| "a COPY that runs a program".to_owned()),
        };
        self.reaches_out = self.reaches_out.take().or(way_out);
    }
}

/// From `pg_dumpall -g`. Nothing else in the file is ever run.
pub(super) fn roles_in(path: &Path, text: impl BufRead) -> Result<Roles> {
    Ok(Reader::default().read(path, text, true)?.roles)
}

impl Reader {
    fn read(mut self, path: &Path, text: impl BufRead, allow_shell: bool) -> Result<Self> {
        let (mut pieces, mut unfinished) = (Pieces::new(text), None);
        while let Some(piece) = pieces.read().map_err(|error| unreadable(path, error))? {
            interrupt::check()?;
            let text = self.encoding.unwrap_or(UTF_8).decode_without_bom_handling(&piece.bytes).0;
            unfinished = piece.is_cut_off.then_some(piece.line);
            match piece.kind {
                Kind::Comment => self.note_comment(text.trim_end()),
                Kind::Rows => {
                    let (is_kept, entries) = (self.follows_on, &mut self.database(None).schedule.entries);
                    entries
                        .last_mut()
                        .filter(|_| is_kept)
                        .into_iter()
                        .for_each(|entry| entry.range.end = piece.range.end);
                }
                _ if !allow_shell && psql::runs_a_program(&text) => {
                    return Err(refuse_program().context(format!("{}:{}", path.display(), piece.line)));
                }
                _ => self.statement(&piece, &text),
            }
        }
        // Only pg_dumpall's own output has both kinds of first line.
        let lacks_its_end = self.begun[0] > self.ended[0]
            || (self.begun[1] > self.ended[1]
                && (self.begun[0] > 0 || self.databases.keys().all(String::is_empty)));
        let (name, is_sql) = (
            path.display(),
            !self.roles.named.is_empty() || self.databases.values().any(|it| it.has_objects),
        );
        match unfinished {
            _ if lacks_its_end => Err(bad_input!(
                "{name} is cut off: it lacks pg_dump's last lines\nhint: dump or copy it again"
            )),
            Some(line) if is_sql => Err(bad_input!(
                "{name} is cut off: what begins on line {line} has no end\nhint: dump or copy it again"
            )),
            _ => Ok(self),
        }
    }

    fn note_comment(&mut self, comment: &str) {
        match comment.strip_prefix("-- PostgreSQL database ") {
            Some("dump") => self.begun[0] += 1,
            Some("cluster dump") => self.begun[1] += 1,
            Some("dump complete") => self.ended[0] += 1,
            Some("cluster dump complete") => self.ended[1] += 1,
            _ => {}
        }
    }

    fn database(&mut self, name: Option<&str>) -> &mut Contents {
        self.databases.entry(name.map_or(self.current.clone(), unquoted)).or_default()
    }

    fn statement(&mut self, piece: &Piece, text: &str) {
        // There may be millions, and the first words tell all.
        let is_an_insert = text.starts_with("INSERT INTO ");
        let owned = match is_an_insert {
            true => ["insert", "into"]
                .into_iter()
                .chain(psql::tokens(text).skip(2).take(3))
                .map(str::to_owned)
                .collect(),
            false => psql::outer_words(text),
        };
        let words = Vec::from_iter(owned.iter().map(String::as_str));
        let (follows_on, begin) = (std::mem::take(&mut self.follows_on), self.begin.take());
        if !is_an_insert && (self.take_for_session(&words, piece, text) || self.take_for_cluster(&words)) {
            return;
        }
        let (session, is_pg_dumps) = (self.session.clone(), self.begun[0] > 0);
        match words[..] {
            // Statements are spread over sessions, and one that fails must not undo others. Only large objects need a transaction.
            ["begin", ..] | ["start", "transaction", ..] => return self.begin = Some(piece.range.clone()),
            ["commit" | "end", ..] if !std::mem::take(&mut self.is_in_large_objects) => return,
            ["select", .., "lo_open" | "lo_create"] => {
                if let Some(begin) = begin {
                    self.is_in_large_objects = true;
                    self.database(None).schedule.add(&["begin"], begin, &session, false, is_pg_dumps);
                }
            }
            ["drop", ..] if !self.database(None).has_objects => {
                return self.database(None).schedule = Schedule::default();
            }
            // Both lead to a real server, and hold its password.
            ["create", "subscription", ..] => {
                self.database(None).reaches_out.get_or_insert("a subscription".to_owned());
                return;
            }
            ["alter", "subscription", ..] | [_, "on", "subscription", ..] | [_, "user", "mapping", ..] => {
                return self.roles.note(&words);
            }
            _ => self.roles.note(&words),
        }
        self.follows_on = true;
        let database = self.database(None);
        database.note(&words, text);
        database.schedule.add(&words, piece.range.clone(), &session, follows_on, is_pg_dumps);
    }

    /// Returns whether the statement sets up its session.
    fn take_for_session(&mut self, words: &[&str], piece: &Piece, text: &str) -> bool {
        let name = match words {
            ["\\", "connect" | "c", ..] => {
                self.current = database_in(text).unwrap_or(self.current.clone());
                return true;
            }
            ["\\", "restrict" | "unrestrict" | "encoding", ..] => return true,
            // There are no tablespaces. With row security off, a materialised view's owner could not read such a table.
            ["set", "default_tablespace" | "row_security", ..] => return true,
            ["set", "client_encoding", _, value] => {
                let name = unquoted(value);
                self.encoding = Encoding::for_label(
                    name.to_ascii_lowercase().replace("win", "cp").replace('_', "-").as_bytes(),
                );
                self.database(None).options.entry("ENCODING".into()).or_insert(name);
                "client_encoding".to_owned()
            }
            ["set" | "reset", "session", rest @ ..] | ["set" | "reset", rest @ ..] => {
                self.roles.note(words);
                rest[..if rest.get(1) == Some(&".") { 3 } else { 1 }.min(rest.len())].concat()
            }
            ["select", .., "set_config"] => {
                psql::tokens(text).find(|token| token.starts_with('\'')).map(unquoted).unwrap_or_default()
            }
            _ => return false,
        };
        self.sets.retain(|(known, _)| *known != name);
        self.sets.push((name, [&piece.bytes[..], b"\n"].concat()));
        self.session = self.sets.iter().flat_map(|(_, bytes)| bytes).copied().collect();
        true
    }

    /// Returns whether the statement is about a database as a whole, a role or a tablespace. None of those runs as it stands.
    fn take_for_cluster(&mut self, words: &[&str]) -> bool {
        let on = words.iter().position(|word| *word == "on").map_or(&[][..], |at| &words[at + 1..]);
        let role = |word: &str| (word != "all").then(|| unquoted(word));
        match (words, on) {
            ([_, "user", "mapping", "for" | "if", ..], _) => return false,
            (["create", "database", name, options @ ..], _) => {
                let options = Vec::from_iter(options.iter().filter(|word| !["with", "="].contains(word)));
                let options =
                    options.chunks_exact(2).map(|two| (two[0].to_ascii_uppercase(), unquoted(two[1])));
                self.database(Some(name)).options.extend(options);
                // Before 11, pg_dumpall named it here.
                if let Some([.., owner]) = words.windows(3).find(|three| three[..2] == ["owner", "="]) {
                    self.take_for_cluster(&["alter", "database", name, "owner", "to", owner]);
                }
            }
            (["alter", "database", name, "set", rest @ ..], _) => {
                self.database(Some(name));
                self.roles.settings.push(DumpedSetting::read(None, Some(unquoted(name)), rest));
            }
            (["alter", "role" | "user", name, "in", "database", database, "set", rest @ ..], _) => {
                self.database(Some(database));
                self.roles.name(name);
                self.roles.settings.push(DumpedSetting::read(role(name), Some(unquoted(database)), rest));
            }
            (["alter", "role" | "user", name, "set", rest @ ..], _) => {
                self.roles.name(name);
                self.roles.settings.push(DumpedSetting::read(role(name), None, rest));
            }
            (["create" | "alter", "role" | "user" | "group", name, rest @ ..], _) => {
                self.roles.define(name, rest)
            }
            (["alter", "database", name, "owner", ..], _)
            | (["grant" | "revoke", ..], ["database", name, ..]) => {
                let at = words.iter().position(|word| *word == "database").unwrap_or_default();
                self.roles.note(words);
                self.database(Some(name))
                    .privileges
                    .push([&words[..=at], &[DATABASE], &words[at + 2..]].concat().join(" "));
            }
            (["grant", rest @ ..], []) => {
                let (groups, members) =
                    rest.split_at(rest.iter().position(|word| *word == "to").map_or(0, |at| at + 1));
                self.roles.join(groups, members);
            }
            (
                [
                    "create" | "alter" | "drop",
                    "database" | "tablespace" | "system" | "role" | "user" | "group",
                    ..,
                ],
                _,
            )
            | (
                ["comment" | "security" | "grant" | "revoke", ..],
                ["database" | "tablespace" | "role", _, ..],
            )
            | (["update", "pg_catalog", ".", "pg_database", ..], _) => {}
            _ => return false,
        }
        true
    }

    /// The error goes on from the dump's name.
    fn choose(&self, wanted: Option<&str>) -> Result<String, String> {
        let filled = self.databases.iter().filter(|(_, it)| it.has_objects).map(|(name, _)| name.as_str());
        let mut names = Vec::from_iter(filled);
        if names.len() > 1 {
            names.retain(|name| *name != "template1" || wanted == Some(name));
        }
        match (wanted, &names[..]) {
            (_, []) => Err("is no dump of pg_dump, or an empty one\nhint: roles alone go with --globals, and other SQL with --setup".to_owned()),
            (_, ["", other, ..]) => Err(format!("makes objects both before and after it connects to {other}\nhint: move them all below the \\connect, or leave that out")),
            (_, [only @ ""]) | (None, [only]) => Ok((*only).to_owned()),
            (Some(wanted), _) if names.contains(&wanted) => Ok(wanted.to_owned()),
            (Some(wanted), _) => Err(format!("holds nothing of a database {wanted}\nhint: it holds {}", words::list(&names, "and"))),
            (None, _) => Err(format!("holds the databases {}\nhint: name one with --database", words::list(&names, "and"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Stage;
    use super::*;

    const DUMP: &str = "-- PostgreSQL database dump
\\restrict key
SET client_encoding = 'UTF8';
ALTER TABLE ONLY t DROP CONSTRAINT k;
DROP TABLE t;
CREATE DATABASE app WITH TEMPLATE = template0 ENCODING = 'LATIN1' LOCALE_PROVIDER = libc LOCALE = 'de_DE';
ALTER DATABASE app OWNER TO \"A b\";
ALTER DATABASE app SET search_path TO '$user', 'shop';
ALTER DATABASE app SET \"app.token\" TO 'x';
ALTER ROLE web IN DATABASE app SET random_page_cost = 1.1;
ALTER ROLE web IN DATABASE other SET jit = off;
\\connect -reuse-previous=on \"dbname='app'\"
CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\" WITH SCHEMA public;
GRANT SELECT (role) ON TABLE s.role TO c, PUBLIC;
COPY t (a) FROM stdin;
CREATE ROLE d;
\\! ls
\\.
CREATE INDEX i ON t (a);
COMMENT ON INDEX i IS 'to program ''x''';
ALTER TABLE ONLY t ADD CONSTRAINT k PRIMARY KEY (a);
CREATE MATERIALIZED VIEW m AS SELECT 1;
CREATE INDEX j ON m (a);
CREATE POLICY p ON t TO e, pg_monitor USING (a IN (SELECT b FROM f));
CREATE SUBSCRIPTION s CONNECTION 'x' PUBLICATION p;
-- PostgreSQL database dump complete
";

    fn read(text: &str) -> Result<Contents> {
        Contents::read(Path::new("d"), text.as_bytes(), Roles::default(), None, false)
    }

    #[test]
    fn only_objects_are_entries_and_only_neighbours_share_a_stage() {
        for text in [DUMP.to_owned(), DUMP.replace('\n', "\r\n")] {
            let contents = read(&text).unwrap();
            let entry = |it: &Entry| {
                (it.stage, it.is_remark, text[it.range.start as usize..it.range.end as usize].lines().count())
            };
            let (in_order, index) = ((Stage::InOrder, false, 1), (Stage::Index, false, 1));
            assert_eq!(
                Vec::from_iter(contents.entries().iter().map(entry)),
                [
                    (Stage::InOrder, false, 2),
                    (Stage::Data, false, 4),
                    index,
                    (Stage::Index, true, 1),
                    index,
                    in_order,
                    index,
                    in_order
                ]
            );
            assert_eq!([&contents.options["ENCODING"], &contents.options["LOCALE"]], ["LATIN1", "de_DE"]);
            assert_eq!(
                [&contents.extensions, &contents.privileges],
                [&["uuid-ossp"], &["alter database pgversus owner to \"A b\""]]
            );
            assert_eq!(Vec::from_iter(&contents.roles.named), ["A b", "c", "e", "web"]);
            assert_eq!(
                Vec::from_iter(contents.roles.settings.iter().map(|it| it.value.as_deref().ok())),
                [Some("\"$user\", shop"), None, Some("1.1")]
            );
            assert_eq!(contents.reaches_out.unwrap(), "a subscription");
        }
    }

    #[test]
    fn a_dump_that_is_cut_off_or_runs_a_program_is_refused() {
        let refusal = |text: &str| format!("{:#}", read(text).unwrap_err());
        assert!(refusal(&DUMP[..DUMP.len() - 30]).contains("cut off"));
        assert!(refusal("CREATE TABLE t ();\nCOPY t FROM stdin;\n1\n").contains("line 2 has no end"));
        assert!(refusal(&DUMP.replace("COPY t", "-- t")).starts_with("d:17: this line would run a program"));
        assert!(refusal("id,name\n1,a\n").contains("--setup"));
    }
}
