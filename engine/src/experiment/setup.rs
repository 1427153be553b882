//! Setup files. psql runs them; here they are only checked and fingerprinted.

use super::doings::{Doings, included_file};
use super::files::{Files, is_a_plain_file, refuse_program, with_home};
use super::text;
use crate::bad_input;
use crate::host::disk;
use anyhow::{Context, Result};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

/// A larger file is a dump. It goes to psql as it is.
const LARGEST_DECODED: usize = 64 << 20;

/// A larger one is not copied into the experiment.
const LARGEST_CARRIED: usize = 1 << 20;

const SOURCES_OF_CHANCE: [&str; 19] = [
    "random(",
    "random (",
    "array_shuffle",
    "array_sample",
    "current_date",
    "timeofday",
    "'now'",
    "'today'",
    "'yesterday'",
    "'tomorrow'",
    "random_",
    "uuid_generate",
    "uuidv",
    "now()",
    "current_time",
    "localtime",
    "_timestamp()",
    "tablesample",
    "gen_salt(",
];

/// The text is not here: it may be huge, or create roles with passwords.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupFile {
    pub path: PathBuf,
    pub sha256: String,
    /// Its text is in the experiment's file.
    pub is_carried: bool,
    /// What psql must read instead of `path`: the file is not UTF-8, or is a pipe.
    pub stand_in: Option<String>,
    /// Whether it reads or shows settings, so that its result may depend on the side's.
    pub reads_settings: bool,
    /// Whether it draws values or reads the clock, so that no two loads may be alike.
    pub is_random: bool,
    /// Of the files that it includes or copies from. None if they cannot all be told.
    pub stamp_of_inputs: Option<String>,
    /// The names of the psql variables that it uses.
    pub variables: BTreeSet<String>,
    /// The place of its last `\connect` and the database, if it fills that one instead of ours.
    pub goes_elsewhere: Option<(String, String)>,
    /// The first thing in it by which the data could connect elsewhere.
    pub way_out: Option<String>,
}

impl SetupFile {
    /// Also returns the name by which the experiment finds it again, in any folder.
    pub fn read(name: &str, files: &mut Files) -> Result<(Self, String)> {
        let (file, text) = match files.embedded.get(name) {
            Some(text) => {
                (Self::scan(Path::new(name), Some(text.clone()), files.allow_shell)?, Some(text.clone()))
            }
            None => Self::check(&files.path(name), files.allow_shell)?,
        };
        // One that reads other files would not find them elsewhere. On disk, one that so much as mentions
        // a password may be a dump that holds some.
        let is_embedded = files.embedded.contains_key(name);
        let can_travel = |text: &String| {
            let lowercase = text.to_ascii_lowercase();
            let is_plain = !["password", "\\i", "\\copy"].iter().any(|word| lowercase.contains(word));
            is_embedded || (is_plain && text.len() <= LARGEST_CARRIED)
        };
        let text = text.filter(can_travel);
        let name = match &text {
            Some(text) if files.carried.get(name).is_none_or(|namesake| namesake == text) => name.to_owned(),
            _ => std::path::absolute(&file.path)?.to_string_lossy().into_owned(),
        };
        files.carried.extend(text.map(|text| (name.clone(), text)));
        Ok((SetupFile { is_carried: files.carried.contains_key(&name), ..file }, name))
    }

    /// Also returns its text, if it is small.
    fn check(path: &Path, allow_shell: bool) -> Result<(Self, Option<String>)> {
        let small = text::read_up_to(path, LARGEST_DECODED)?;
        // Undecodable text goes to psql too: a dump may name its own encoding.
        let text = small.as_deref().and_then(|bytes| text::decode(bytes).ok());
        let stand_in = match &text {
            Some(Cow::Owned(decoded)) => Some(decoded.clone()),
            Some(text) if !is_a_plain_file(path) => Some(text.to_string()),
            _ if !is_a_plain_file(path) => {
                return Err(bad_input!(
                    "{} is a pipe that holds over 64 MiB, or text that is not UTF-8\n\
                     hint: save it as a file",
                    path.display()
                ));
            }
            _ => None,
        };
        Ok((Self::scan(path, stand_in, allow_shell)?, text.map(Cow::into_owned)))
    }

    fn scan(path: &Path, stand_in: Option<String>, allow_shell: bool) -> Result<Self> {
        let mut file = SetupFile {
            path: path.to_owned(),
            sha256: String::new(),
            is_carried: false,
            stand_in,
            reads_settings: false,
            is_random: false,
            stamp_of_inputs: None,
            variables: BTreeSet::new(),
            goes_elsewhere: None,
            way_out: None,
        };
        let mut stamps = Some(String::new());
        let (mut sets, mut does_more, mut reads_settings, mut is_random) = (false, false, false, false);
        let mut scan = Scan::new(Includes::MayBeMissing, |line: &str| {
            stamps = stamps.take().zip(stamp_of_source(line)).map(|(known, more)| known + &more);
            let line = line.to_ascii_lowercase();
            if line.starts_with("--") {
                return Ok(());
            }
            let only_sets = only_sets(&line);
            sets |= only_sets;
            does_more |= !only_sets;
            reads_settings |=
                line.contains("current_setting") || line.contains("pg_settings") || line.starts_with("show ");
            is_random |= SOURCES_OF_CHANCE.iter().any(|source| line.contains(source));
            Ok(())
        });
        scan.setup(&file)?;
        let Scan { seen, has_gaps, .. } = scan;
        let included = seen.iter().filter(|it| path.canonicalize().ok().as_ref() != Some(*it));
        let included = included.map(|file| disk::stamp(file)).collect::<Result<String>>()?;
        let mut doings = Doings::default();
        match &file.stand_in {
            Some(text) => doings.read(path, text.as_bytes())?,
            None => doings.follow(path)?,
        }
        if let Some(place) = doings.program.clone().filter(|_| !allow_shell) {
            return Err(refuse_program().context(place));
        }
        let is_known = !has_gaps && doings.program.is_none();
        file.stamp_of_inputs = stamps.filter(|_| is_known).map(|stamps| stamps + &included);
        file.way_out = doings.way_out;
        (file.variables, file.goes_elsewhere) =
            (doings.variables, doings.connection.filter(|_| doings.makes_tables));
        if sets && !does_more {
            return Err(bad_input!(
                "{} holds only SET statements, which end with the setup's own session\n\
                 hint: give settings in the side, as in '17 work_mem=64MB', or with --set",
                path.display()
            ));
        }
        file.sha256 = match &file.stand_in {
            Some(text) => disk::sha256(text.as_bytes())?,
            None => disk::sha256(File::open(path)?)?,
        };
        let stand_in = file.stand_in.take().map(|text| with_includes_resolved(&text, path));
        Ok(SetupFile { stand_in, reads_settings, is_random, ..file })
    }

    /// Data is kept, and runs are resumed, by the checksum that it had when it was first read.
    pub fn require_unchanged(&self) -> Result<()> {
        match self.stand_in.is_some() || disk::sha256(File::open(&self.path)?)? == self.sha256 {
            true => Ok(()),
            false => Err(bad_input!(
                "{} has changed since the run began\nhint: start it again",
                self.path.display()
            )),
        }
    }

    /// Visits the lines of the file and of those it includes, but for blank ones and COPY's data.
    /// An error gets the line's place.
    pub fn each_line(&self, includes: Includes, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        Scan::new(includes, visit).setup(self)
    }
}

/// Of the file that the line copies from, if it does. None if there is no telling what it reads.
fn stamp_of_source(line: &str) -> Option<String> {
    const OPAQUE: [&str; 6] = ["pg_read_", "lo_import", "dblink", "_fdw", "\\getenv", "pstdin"];
    let lowercase = line.to_ascii_lowercase();
    if OPAQUE.iter().any(|word| lowercase.contains(word)) {
        return None;
    }
    if !lowercase.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "copy") {
        return Some(String::new());
    }
    let source = line[lowercase.rfind(" from ")? + 6..].trim_start();
    let quoted = source.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
    match quoted.or(source.split([' ', ';']).next())? {
        name if name.eq_ignore_ascii_case("stdin") => Some(String::new()),
        name => Some(with_home(name)).filter(|path| path.is_file()).and_then(|path| disk::stamp(&path).ok()),
    }
}

/// An include may be named by a variable, or by a path that psql reads otherwise than we do.
#[derive(Clone, Copy, PartialEq)]
pub enum Includes {
    MayBeMissing,
    MustBeFound,
}

struct Scan<Visit> {
    includes: Includes,
    visit: Visit,
    seen: BTreeSet<PathBuf>,
    /// An include was not found.
    has_gaps: bool,
}

impl<Visit: FnMut(&str) -> Result<()>> Scan<Visit> {
    fn new(includes: Includes, visit: Visit) -> Self {
        Scan { includes, visit, seen: BTreeSet::new(), has_gaps: false }
    }

    fn setup(&mut self, file: &SetupFile) -> Result<()> {
        match &file.stand_in {
            Some(text) => self.lines(&file.path, text.as_bytes()),
            None => self.file(&file.path),
        }
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        // psql reports a missing include better than we could.
        match path.canonicalize() {
            Ok(real) if real.is_file() && self.seen.insert(real.clone()) => {
                self.lines(path, BufReader::new(File::open(real)?))
            }
            _ => Ok(()),
        }
    }

    fn lines(&mut self, path: &Path, reader: impl BufRead) -> Result<()> {
        let mut in_copy_data = false;
        for (index, bytes) in reader.split(b'\n').enumerate() {
            let bytes = bytes?;
            let place = || format!("{}:{}", path.display(), index + 1);
            if bytes.contains(&0) {
                return Err(bad_input!(
                    "{}: this is not SQL text: it holds a NUL byte\n\
                     hint: save it as UTF-8; unpack a compressed file, or turn a custom-format \
                     dump into SQL with `pg_restore -f`",
                    place()
                ));
            }
            if in_copy_data {
                in_copy_data = bytes.trim_ascii() != b"\\.";
                continue;
            }
            let written = String::from_utf8_lossy(&bytes);
            let written = written.trim_start_matches('\u{feff}').trim();
            if written.is_empty() {
                continue;
            }
            (self.visit)(written).with_context(place)?;
            let line = written.to_ascii_lowercase();
            in_copy_data = begins_copy_data(&line);
            if let Some(included) = included_file(written, path) {
                if self.includes == Includes::MustBeFound && !included.is_file() {
                    return Err(bad_input!(
                        "{}: cannot find this file, to check what it would do\nhint: write its plain path",
                        place()
                    ));
                }
                self.has_gaps |= !included.is_file();
                self.file(&included)?;
            }
        }
        Ok(())
    }
}

/// Whether rows follow, up to a line of `\.`. `line` is in lower case.
fn begins_copy_data(line: &str) -> bool {
    let is_whole = (line.starts_with("copy ") && line.ends_with(';')) || line.starts_with("\\copy ");
    is_whole
        && line
            .split_once(" from stdin")
            .is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with([' ', ';', '(']))
}

/// `line` is in lower case.
pub fn only_sets(line: &str) -> bool {
    line.split_terminator(';').all(|statement| statement.trim_start().starts_with("set "))
}

/// The stand-in lies in another folder, where `\ir` would not find its neighbours.
fn with_includes_resolved(text: &str, path: &Path) -> String {
    let resolved = |line: &str| match included_file(line.trim(), path) {
        Some(file) if line.trim_start().starts_with("\\ir") || line.contains("_relative") => {
            format!("\\i '{}'\n", file.to_string_lossy().replace('\\', "\\\\").replace('\'', "''"))
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(resolved).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_noticed_and_rows_of_data_are_not_read_as_sql() {
        let is_random =
            |text: &str| SetupFile::scan(Path::new("s.sql"), Some(text.into()), false).unwrap().is_random;
        assert!(
            ["SELECT CURRENT_DATE - 1", "SELECT date 'today'", "SELECT random ()"].into_iter().all(is_random)
        );
        for copy in ["COPY t FROM stdin;", "COPY t FROM STDIN WITH (FORMAT csv);", "\\copy t from stdin"] {
            assert!(
                !is_random(&format!("{copy}\nnow() \\! ls\n\\.\n"))
                    && is_random(&format!("{copy}\n\\.\nSELECT now()"))
            );
        }
    }

    #[test]
    fn includes_are_followed_even_in_a_circle() {
        let folder = tempfile::tempdir().unwrap();
        let outer = folder.path().join("outer.sql");
        std::fs::write(&outer, "\\ir inner.sql -- the rest\n").unwrap();
        std::fs::write(folder.path().join("inner.sql"), "\\ir outer.sql\n\\! ls\n").unwrap();

        let error = format!("{:#}", SetupFile::check(&outer, false).unwrap_err());

        assert!(error.contains("inner.sql:2: this line would run a program"), "{error}");
        assert!(SetupFile::check(&outer, true).is_ok());
    }
}
