//! What a setup does, as far as its statements and psql's commands tell it.

use super::names::DATABASE;
use crate::conninfo::Conninfo;
use crate::experiment::files::with_home;
use crate::script::psql::{self, PieceKind, Pieces};
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Doings {
    /// The place of the first that runs a program.
    pub program: Option<String>,
    pub variables: BTreeSet<String>,
    pub way_out: Option<String>,
    /// The place of the last `\connect`, with its database, unless that is ours.
    pub connection: Option<(String, String)>,
    /// Since the last `\connect`.
    pub makes_tables: bool,
    seen: BTreeSet<PathBuf>,
}

impl Doings {
    pub fn follow(&mut self, path: &Path) -> Result<()> {
        match path.canonicalize() {
            Ok(real) if real.is_file() && self.seen.insert(real.clone()) => {
                self.read(path, BufReader::new(File::open(real)?))
            }
            _ => Ok(()),
        }
    }

    pub fn read(&mut self, path: &Path, reader: impl BufRead) -> Result<()> {
        let mut pieces = Pieces::new(reader);
        while let Some(piece) = pieces.read()? {
            let (text, place) =
                (String::from_utf8_lossy(&piece.bytes), || format!("{}:{}", path.display(), piece.line));
            let tokens = Vec::from_iter(psql::tokens(&text));
            let is = |index: usize, words: &[&str]| {
                tokens.get(index).is_some_and(|it| words.iter().any(|word| it.eq_ignore_ascii_case(word)))
            };
            let may_hold_code = piece.kind == PieceKind::Sql && !is(0, &["comment", "insert"]);
            if psql::runs_a_program(&text) || (may_hold_code && psql::copies_with_a_program(&text, true)) {
                self.program.get_or_insert_with(place);
            }
            for (index, token) in tokens.iter().enumerate() {
                match (token.strip_prefix(':'), &tokens[index + 1..]) {
                    (Some(""), ["{", "?", name, ..] | [name, ..]) => {
                        self.variables.insert(psql::unquoted(name))
                    }
                    (Some(name), _) => self.variables.insert(name.to_owned()),
                    _ => false,
                };
            }
            self.way_out = self.way_out.take().or_else(|| crate::script::way_out(&text));
            self.makes_tables |= is(0, &["create"]) && (1..3).any(|index| is(index, &["table"]));
            if piece.kind == PieceKind::Meta
                && is(1, &["c", "connect"])
                && text.split_whitespace().nth(1).is_some_and(|name| name != "-")
            {
                self.connection =
                    database_in(&text).filter(|name| name != DATABASE).map(|name| (place(), name));
                self.makes_tables = false;
            } else if let Some(included) = included_file(text.trim(), path) {
                self.follow(&included)?;
            }
        }
        Ok(())
    }
}

/// The database that a `\connect` names, if it names one plainly.
pub(super) fn database_in(command: &str) -> Option<String> {
    let arguments = command.split_once(char::is_whitespace)?.1.trim_start();
    let arguments = arguments.strip_prefix("-reuse-previous=on").unwrap_or(arguments).trim_start();
    let name = match arguments.starts_with(['"', '\'']) {
        true => psql::unquoted(psql::tokens(arguments).next()?),
        false => arguments.split_whitespace().next()?.trim_end_matches(';').to_owned(),
    };
    match name.contains('=') || name.contains("://") {
        true => Conninfo::parse(&name).ok()?.get("dbname").map(str::to_owned),
        false => Some(name).filter(|name| name != "-" && !name.starts_with(':')),
    }
}

pub fn included_file(line: &str, from: &Path) -> Option<PathBuf> {
    let (command, name) = line.split_once(char::is_whitespace)?;
    let name = match name.trim_start().strip_prefix('\'') {
        Some(quoted) => quoted.split('\'').next()?,
        None => name.split_whitespace().next()?.trim_end_matches(';'),
    };
    let name = with_home(name);
    match command {
        "\\i" | "\\include" => Some(name),
        "\\ir" | "\\include_relative" => Some(from.parent()?.join(name)),
        _ => None,
    }
}
