//! Sorts a dump's statements: into its databases' schedules, its sessions' settings, and its roles.

use super::restore_order::RestoreOrder;
use super::{DumpContents, DumpedSetting, Roles};
use crate::experiment::doings::database_in;
use crate::experiment::files::refuse_program;
use crate::experiment::names::DATABASE;
use crate::host::interrupt;
use crate::script::psql::{self, Piece, PieceKind, Pieces, unquoted};
use crate::{bad_input, words};
use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Goes through a dump, which may be of several databases.
#[derive(Default)]
pub(super) struct DumpReader {
    /// The name is empty until the dump connects.
    pub databases: BTreeMap<String, DumpContents>,
    current: String,
    pub roles: Roles,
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

impl DumpReader {
    /// `roles` are those known so far.
    pub fn read(path: &Path, text: impl BufRead, roles: Roles, allow_shell: bool) -> Result<Self> {
        let mut reader = DumpReader { roles, ..DumpReader::default() };
        let (mut pieces, mut unfinished) = (Pieces::new(text), None);
        while let Some(piece) = pieces.read().map_err(|error| unreadable(path, error))? {
            interrupt::check()?;
            let text = reader.encoding.unwrap_or(UTF_8).decode_without_bom_handling(&piece.bytes).0;
            unfinished = piece.is_cut_off.then_some(piece.line);
            match piece.kind {
                PieceKind::Comment => reader.note_comment(text.trim_end()),
                PieceKind::Rows => {
                    let (is_kept, entries) = (reader.follows_on, &mut reader.database(None).schedule.entries);
                    entries
                        .last_mut()
                        .filter(|_| is_kept)
                        .into_iter()
                        .for_each(|entry| entry.range.end = piece.range.end);
                }
                _ if !allow_shell && psql::runs_a_program(&text) => {
                    return Err(refuse_program().context(format!("{}:{}", path.display(), piece.line)));
                }
                _ => reader.statement(&piece, &text),
            }
        }
        // Only pg_dumpall's own output has both kinds of first line.
        let lacks_its_end = reader.begun[0] > reader.ended[0]
            || (reader.begun[1] > reader.ended[1]
                && (reader.begun[0] > 0 || reader.databases.keys().all(String::is_empty)));
        let (name, is_sql) = (
            path.display(),
            !reader.roles.named.is_empty() || reader.databases.values().any(|it| it.has_objects),
        );
        match unfinished {
            _ if lacks_its_end => Err(bad_input!(
                "{name} is cut off: it lacks pg_dump's last lines\nhint: dump or copy it again"
            )),
            Some(line) if is_sql => Err(bad_input!(
                "{name} is cut off: what begins on line {line} has no end\nhint: dump or copy it again"
            )),
            _ => Ok(reader),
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

    fn database(&mut self, name: Option<&str>) -> &mut DumpContents {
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
                return self.database(None).schedule = RestoreOrder::default();
            }
            // Both lead to a real server, and hold its password.
            ["create", "subscription", ..] => return,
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
    pub fn choose(&self, wanted: Option<&str>) -> Result<String, String> {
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

impl DumpContents {
    /// `path` is for messages. `roles` are those of the globals.
    pub(super) fn read(
        path: &Path,
        text: impl BufRead,
        roles: Roles,
        wanted: Option<&str>,
        allow_shell: bool,
    ) -> Result<Self> {
        let (name, mut reader) = (path.display(), DumpReader::read(path, text, roles, allow_shell)?);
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
        Ok(DumpContents { roles: reader.roles, ..contents })
    }
}

pub fn unreadable(path: &Path, error: io::Error) -> anyhow::Error {
    let hint = if error.raw_os_error().is_none() { "\nhint: it may be damaged or cut off" } else { "" };
    bad_input!("cannot read {}: {error}{hint}", path.display())
}
