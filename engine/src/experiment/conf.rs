//! Configuration files, in postgresql.conf's syntax. A line may hold a password, so no message quotes one.

use super::{Files, Setting, Settings, text};
use crate::bad_input;
use crate::error::all_of;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

const LARGEST: usize = 1 << 20;
/// PostgreSQL's own limit.
const DEEPEST: usize = 10;
const MOST_FILES: usize = 1000;

/// Adds the file's settings to `settings`. Later lines win.
pub fn read(name: &str, files: &Files, settings: &mut Settings) -> Result<()> {
    let mut own = Settings::default();
    let mut reader = ConfReader { files, settings: &mut own, files_read: 0, has_gone_too_far: false };
    match files.embedded.get(name) {
        Some(text) => reader.lines(text, Path::new(name), &files.folder, 0)?,
        None => reader.file(&files.path(name), 0)?,
    }
    if own.values.is_empty() && own.ignored.is_empty() {
        crate::progress::note(&format!("{name} holds no setting"));
    }
    *settings = settings.overridden_by(&own);
    Ok(())
}

struct ConfReader<'a> {
    files: &'a Files,
    settings: &'a mut Settings,
    files_read: usize,
    /// That is said once, and no more files are read.
    has_gone_too_far: bool,
}

impl ConfReader<'_> {
    fn file(&mut self, path: &Path, depth: usize) -> Result<()> {
        let bytes = text::read_up_to(path, LARGEST)?.ok_or_else(|| {
            bad_input!("{} is larger than a configuration file may be (1 MiB)", path.display())
        })?;
        self.lines(&encoding_rs::UTF_8.decode(&bytes).0, path, path.parent().unwrap_or(path), depth)
    }

    fn lines(&mut self, text: &str, path: &Path, folder: &Path, depth: usize) -> Result<()> {
        self.files_read += 1;
        all_of(text::with_plain_line_ends(text).lines().enumerate().map(|(index, line)| {
            let place = format!("{}:{}", path.display(), index + 1);
            match parse_line(line).map_err(|reason| bad_input!("{place}: {reason}"))? {
                None => Ok(()),
                Some(line)
                    if ["include", "include_if_exists", "include_dir"].contains(&line.name.as_str()) =>
                {
                    self.include(&line, &place, folder, depth + 1)
                }
                Some(setting) => self.settings.set_at(setting, place).map(drop),
            }
        }))
    }

    fn include(&mut self, line: &Setting, place: &str, folder: &Path, depth: usize) -> Result<()> {
        if self.has_gone_too_far {
            return Ok(());
        }
        if depth > DEEPEST || self.files_read > MOST_FILES {
            self.has_gone_too_far = true;
            return Err(bad_input!(
                "{place}: includes go over {DEEPEST} deep, or over {MOST_FILES} files\n\
                 hint: does a file include itself?"
            ));
        }
        let path = folder.join(&line.value);
        if let Some(text) = self.files.embedded.get(&line.value) {
            return self.lines(text, Path::new(&line.value), folder, depth);
        }
        match line.name.as_str() {
            "include_if_exists" if !path.exists() => Ok(()),
            _ if line.value.is_empty() || !path.exists() => Err(bad_input!(
                "{place}: there is no {} to include\nhint: copy it along with the file, or remove the line",
                path.display()
            )),
            "include_dir" => {
                let files = files_in(&path).map_err(|error| bad_input!("{}: {error}", path.display()));
                all_of(files.context(place.to_owned())?.iter().map(|file| self.file(file, depth)))
            }
            _ => self.file(&path, depth),
        }
    }
}

/// Those that `include_dir` takes, in its order.
fn files_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_taken = name.ends_with(".conf") && !name.starts_with('.') && entry.path().is_file();
        files.extend(is_taken.then(|| entry.path()));
    }
    files.sort();
    Ok(files)
}

/// None for a blank line or a comment.
fn parse_line(line: &str) -> Result<Option<Setting>, String> {
    // Files that were joined keep their byte-order marks.
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let ends_a_word = |c: char| c.is_whitespace() || "#'".contains(c);
    let (name, rest) = line.split_at(line.find(|c| ends_a_word(c) || c == '=').unwrap_or(line.len()));
    let name = Setting::name_from(name).map_err(|_| {
        "this line does not start with the name of a setting\n\
         hint: write `name = value`, or start a comment with #; the file must be UTF-8"
    })?;
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let (value, rest) = match rest.strip_prefix('\'') {
        Some(quoted) => unquote(quoted).ok_or_else(|| format!("the value of {name} has no closing quote"))?,
        None if rest.starts_with(['"', '‘', '’', '“']) => {
            return Err(format!(
                "the value of {name} has the wrong quotes\nhint: use plain single ones: '...'"
            ));
        }
        None => match rest.split_at(rest.find(ends_a_word).unwrap_or(rest.len())) {
            ("", _) => return Err(format!("{name} has no value\nhint: an empty one is written ''")),
            (word, rest) => (word.to_owned(), rest),
        },
    };
    if !(rest.trim_start().is_empty() || rest.trim_start().starts_with('#')) {
        return Err(format!(
            "something follows the value of {name}\nhint: put a value with spaces in single quotes; a comment starts with #"
        ));
    }
    match value.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        true => Err(format!("the value of {name} is not UTF-8 text\nhint: save the file as UTF-8")),
        false => Ok(Some(Setting { name, value })),
    }
}

/// The value that follows an opening quote, and what follows the closing one.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut value, mut bytes) = (Vec::new(), text.bytes().enumerate().peekable());
    loop {
        match bytes.next()? {
            (_, b'\'') if bytes.next_if(|(_, next)| *next == b'\'').is_some() => value.push(b'\''),
            (at, b'\'') => return Some((String::from_utf8_lossy(&value).into_owned(), &text[at + 1..])),
            (_, b'\\') => value.push(match bytes.next()?.1 {
                b'b' => 8,
                b'f' => 12,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                first @ b'0'..=b'7' => {
                    let more =
                        std::iter::from_fn(|| bytes.next_if(|(_, digit)| matches!(digit, b'0'..=b'7')));
                    more.take(2).fold(first - b'0', |code, (_, digit)| code.wrapping_mul(8) + (digit - b'0'))
                }
                other => other,
            }),
            (_, other) => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings_of(files: &[(&str, &[u8])]) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("conf.d")).unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let mut settings = Settings::default();
        read(files[0].0, &Files { folder: folder.path().into(), ..Files::default() }, &mut settings)?;
        Ok(settings)
    }

    #[test]
    fn values_are_read_as_the_server_reads_them() {
        for (line, expected) in [
            ("Work_Mem 8MB", "8MB"),
            ("a=off#why", "off"),
            ("a.b = '%m # it''s \\'x\\' \\\\ \\t\\101\\1012é' # why", "%m # it's 'x' \\ \tAA2é"),
            ("a = ''", ""),
            ("a\u{a0}=\u{a0}-1.5", "-1.5"),
        ] {
            assert_eq!(parse_line(line).unwrap().unwrap().value, expected, "{line}");
        }
    }

    #[test]
    fn a_broken_line_is_named_and_never_quoted() {
        for line in
            ["a = secret 2", "a = 'secret", "a =", "a = \"secret\"", "secret! = 1", "a = 'x' 'secret'"]
        {
            let error = settings_of(&[("x.conf", format!("\n{line}").as_bytes())]).unwrap_err().to_string();
            assert!(error.contains("x.conf:2: ") && !error.contains("secret"), "{error}");
        }
        assert!(settings_of(&[("x.conf", b"a = 'caf\xe9'")]).unwrap_err().to_string().contains("UTF-8"));
    }

    #[test]
    fn all_broken_lines_are_named_at_once() {
        let files: [(_, &[u8]); 2] =
            [("x.conf", b"a =\ninclude 'y.conf'\nb = 1\nc = 'open"), ("y.conf", b"\n\nd = 1 2")];
        let error = settings_of(&files).unwrap_err().to_string();
        assert!(["x.conf:1", "y.conf:3", "x.conf:4"].iter().all(|place| error.contains(place)), "{error}");
    }

    #[test]
    fn includes_take_their_place_in_the_order_of_lines() {
        let settings = settings_of(&[
            ("x.conf", b"a=1\rb=1\r\ninclude_dir 'conf.d' # \xe9t\xe9\ninclude_if_exists 'none'\nc=1"),
            ("conf.d/2.conf", b"\xef\xbb\xbfa=3\ninclude '../more'"),
            ("conf.d/1.conf", b"a=2\nc=2"),
            ("conf.d/.0.conf", b"e=1"),
            ("conf.d/3.txt", b"e=1"),
            ("more", b"\nd=4"),
        ])
        .unwrap();
        let values = Vec::from_iter(settings.values.iter().map(|(name, value)| format!("{name}{value}")));
        assert_eq!(values, ["a3", "b1", "c1", "d4"]);
        assert!(settings.places["d"].ends_with("more:2") && settings.places["c"].ends_with("x.conf:5"));
    }

    #[test]
    fn a_circle_of_includes_is_refused() {
        let error = settings_of(&[("x.conf", b"include 'x.conf'")]).unwrap_err().to_string();
        assert!(error.contains("x.conf:1: includes go over 10 deep"), "{error}");
    }
}
