//! Splits a file for psql, of any size, into the pieces that psql sees in it.

use super::lexer::{Nesting, is_space, token_end};
use std::io::{self, BufRead};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceKind {
    /// Between statements.
    Comment,
    Sql,
    /// From a backslash to the end of its line.
    Meta,
    /// What follows a COPY from stdin. Its bytes are not kept.
    Rows,
}

#[derive(Debug)]
pub struct Piece {
    pub kind: PieceKind,
    pub line: usize,
    pub range: Range<u64>,
    pub bytes: Vec<u8>,
    /// The file ended inside it.
    pub is_cut_off: bool,
}

pub struct Pieces<R> {
    reader: R,
    /// Whole lines, of which the first `taken` bytes have been handed out.
    buffer: Vec<u8>,
    taken: usize,
    offset: u64,
    line: usize,
    rows_follow: bool,
}

impl<R: BufRead> Pieces<R> {
    pub fn new(reader: R) -> Self {
        Pieces { reader, buffer: Vec::new(), taken: 0, offset: 0, line: 1, rows_follow: false }
    }

    pub fn read(&mut self) -> io::Result<Option<Piece>> {
        let kind = loop {
            let has_more = self.reaches(0)?;
            match self.rest() {
                [] | [b'\n', ..] if self.rows_follow => return self.rows().map(Some),
                _ if !has_more => return Ok(None),
                [first, ..] if is_space(*first) => self.take(1),
                [0xef, 0xbb, 0xbf, ..] => self.take(3),
                [b'-', b'-', ..] | [b'/', b'*', ..] => break PieceKind::Comment,
                [b'\\', ..] => break PieceKind::Meta,
                _ => break PieceKind::Sql,
            }
        };
        let (length, is_cut_off) = match kind {
            PieceKind::Comment => (self.end_of_token(0)?, false),
            PieceKind::Sql => self.end_of_statement()?,
            _ => (memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()), false),
        };
        let (range, bytes) = (self.offset..self.offset + length as u64, self.rest()[..length].to_vec());
        if bytes
            .strip_prefix(b"\\")
            .unwrap_or(&bytes)
            .get(..4)
            .is_some_and(|it| it.eq_ignore_ascii_case(b"copy"))
        {
            self.rows_follow |=
                outer_words(&String::from_utf8_lossy(&bytes)).windows(2).any(|two| two == ["from", "stdin"]);
        }
        let piece = Piece { kind, line: self.line, range, bytes, is_cut_off };
        self.take(length);
        Ok(Some(piece))
    }

    fn end_of_statement(&mut self) -> io::Result<(usize, bool)> {
        let (mut at, mut nesting) = (0, Nesting::default());
        while self.reaches(at)? {
            at = match &self.rest()[at..] {
                [b'\\', b';' | b':', ..] => at + 2,
                [b'\\', ..] => return Ok((at, false)),
                [b';', ..] if nesting.is_outermost() => return Ok((at + 1, false)),
                [first, ..] if is_space(*first) => at + 1,
                _ => {
                    let end = self.end_of_token(at)?;
                    nesting.note(&self.rest()[at..end]);
                    end
                }
            };
        }
        Ok((at, true))
    }

    /// A quote is read again for each further helping of lines, so those double in size.
    fn end_of_token(&mut self, at: usize) -> io::Result<usize> {
        loop {
            let end = token_end(self.rest(), at);
            if end < self.rest().len() || !self.fill(end - at)? {
                return Ok(end);
            }
        }
    }

    fn rows(&mut self) -> io::Result<Piece> {
        let (line, start, mut is_cut_off) = (self.line, self.offset, true);
        while is_cut_off && self.reaches(0)? {
            let length = memchr::memchr(b'\n', self.rest()).map_or(self.rest().len(), |at| at + 1);
            is_cut_off = self.rest()[..length].trim_ascii_end() != b"\\.";
            self.take(length);
        }
        self.rows_follow = false;
        Ok(Piece { kind: PieceKind::Rows, line, range: start..self.offset, bytes: Vec::new(), is_cut_off })
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    fn reaches(&mut self, at: usize) -> io::Result<bool> {
        Ok(at < self.rest().len() || self.fill(1)?)
    }

    /// Reads lines of at least `bytes` in all, and returns whether there were any.
    fn fill(&mut self, bytes: usize) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let before = self.buffer.len();
        while self.reader.read_until(b'\n', &mut self.buffer)? > 0 && self.buffer.len() - before < bytes {}
        Ok(self.buffer.len() > before)
    }

    fn take(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.rest()[..length]).count();
        self.taken += length;
        self.offset += length as u64;
    }
}

/// Without spaces and comments.
pub fn tokens(sql: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (sql.as_bytes(), 0);
    let all = std::iter::from_fn(move || {
        let (start, first) = (at, *bytes.get(at)?);
        at = token_end(bytes, at);
        while matches!(first, b'\'' | b'"') && bytes.get(at) == Some(&first) {
            at = token_end(bytes, at);
        }
        sql.get(start..at)
    });
    all.filter(|token| !token.bytes().all(is_space) && !token.starts_with("--") && !token.starts_with("/*"))
}

/// The tokens outside parentheses, but for semicolons. Those in quotes keep them, and the others are in lower case.
pub fn outer_words(sql: &str) -> Vec<String> {
    let mut depth = 0;
    let is_outside = |token: &&str| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth <= 0 && ![")", ";"].contains(token)
    };
    let word = |token: &str| match token.ends_with(['\'', '"', '$']) {
        true => token.to_owned(),
        false => token.to_ascii_lowercase(),
    };
    tokens(sql).filter(is_outside).map(word).collect()
}

/// What a name or a string stands for.
pub fn unquoted(token: &str) -> String {
    let inside = |skip: usize| token.get(skip..token.len().saturating_sub(skip.min(1))).unwrap_or_default();
    match token.as_bytes() {
        [b'"', ..] => inside(1).replace("\"\"", "\""),
        [b'\'', ..] => inside(1).replace("''", "'"),
        [b'e' | b'E', b'\'', ..] => inside(2).replace("''", "'").replace("\\\\", "\\"),
        [b'$', _, ..] => {
            let tag = token[1..].find('$').map_or(0, |at| at + 2);
            token.get(tag..token.len() - tag).unwrap_or_default().to_owned()
        }
        _ => token.to_owned(),
    }
}

/// Whether a piece would run a program when psql comes to it.
pub fn runs_a_program(text: &str) -> bool {
    let Some(meta) = text.strip_prefix('\\') else {
        return copies_with_a_program(
            text,
            tokens(text).next().is_some_and(|it| it.eq_ignore_ascii_case("do")),
        );
    };
    // Every second piece lies between quotes, where a backslash starts no command.
    let bare: String = meta.split('\'').step_by(2).collect();
    let has_shell_command = bare.split('\\').any(|command| {
        let name_end = command.find(|c: char| !c.is_ascii_alphabetic());
        let (name, arguments) = command.split_at(name_end.unwrap_or(command.len()));
        match name {
            "" => arguments.starts_with('!'),
            "e" | "edit" | "ef" | "ev" => true,
            "g" | "gx" | "o" | "out" | "w" | "write" if arguments.contains('|') => true,
            _ => arguments.contains('`'),
        }
    });
    // SQL may follow on the line, after two backslashes.
    has_shell_command || meta.split("\\\\").any(|part| copies_with_a_program(part, false))
}

/// Strings are code in a routine's body, and where they are run by EXECUTE or `\gexec`.
pub fn copies_with_a_program(sql: &str, strings_are_code: bool) -> bool {
    let is_string =
        |token: &&str| token.len() > 2 && token.ends_with(['\'', '$']) && unquoted(token) != *token;
    if !sql.as_bytes().windows(7).any(|it| it.eq_ignore_ascii_case(b"program")) {
        return false;
    }
    let (mut is_a_copy, mut depth, mut previous) = (false, 0, String::new());
    let mut all = tokens(sql).map(str::to_ascii_lowercase).peekable();
    while let Some(token) = all.next() {
        match token.as_str() {
            // Inside a body, it begins a statement after the likes of BEGIN or THEN.
            "copy" if ["", ";", "begin", "then", "else", "loop"].contains(&previous.as_str()) => {
                is_a_copy = true
            }
            ";" => is_a_copy = false,
            "(" => depth += 1,
            ")" => depth -= 1,
            // A command follows it, and never a plain word.
            "program"
                if is_a_copy
                    && depth == 0
                    && ["from", "to"].contains(&previous.as_str())
                    && all.peek().is_none_or(|next| !next.chars().all(char::is_alphanumeric)) =>
            {
                return true;
            }
            _ => {}
        }
        previous = token;
    }
    strings_are_code
        && tokens(sql).filter(is_string).any(|string| copies_with_a_program(&unquoted(string), true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str) -> Vec<(PieceKind, usize, &str, bool)> {
        let mut pieces = Pieces::new(text.as_bytes());
        let shown = |it: Piece| {
            (it.kind, it.line, text[it.range.start as usize..it.range.end as usize].trim(), it.is_cut_off)
        };
        std::iter::from_fn(|| pieces.read().unwrap().map(shown)).collect()
    }

    #[test]
    fn neither_strings_nor_rows_are_taken_for_statements() {
        let text =
            "\u{feff}-- a;\nA $x$;\n\\! b\n$x$, 'c;\n'; COPY t FROM stdin;\r\n'\r\n\\.\r\nB \\gset\nC 'd;";
        assert_eq!(
            pieces(text),
            [
                (PieceKind::Comment, 1, "-- a;", false),
                (PieceKind::Sql, 2, "A $x$;\n\\! b\n$x$, 'c;\n';", false),
                (PieceKind::Sql, 5, "COPY t FROM stdin;", false),
                (PieceKind::Rows, 5, "'\r\n\\.", false),
                (PieceKind::Sql, 8, "B", false),
                (PieceKind::Meta, 8, "\\gset", false),
                (PieceKind::Sql, 9, "C 'd;", true),
            ]
        );
    }

    #[test]
    fn every_way_to_run_a_program_is_noticed_and_nothing_else() {
        let runs = |text: &str| pieces(text).iter().any(|(_, _, text, _)| runs_a_program(text));
        for text in [
            "\\! ls",
            "select 1; \\!ls",
            "\\set now `date`",
            "select 1 \\g | cat",
            "\\o |cat",
            "\\copy t from program 'cat x'",
            "copy t (a)\nto /* b */ PROGRAM\n'cat'",
            "DO $$ BEGIN EXECUTE 'COPY t FROM PROGRAM ' || c; END $$",
        ] {
            assert!(runs(text), "{text}");
        }
        for text in [
            "select 'a\\!' || `x`",
            "copy (select * from program) to 'f'",
            "COMMENT ON TABLE t IS 'Copy of the key to program table';",
            "COMMENT ON TABLE t IS 'See\n\\e and\nCOPY t FROM PROGRAM ''x''';",
            "/* \\! ls */ \\set n 5",
            "\\echo done!",
        ] {
            assert!(!runs(text), "{text}");
        }
    }
}
