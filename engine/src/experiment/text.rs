//! Reading the user's files as text.

use crate::bad_input;
use anyhow::Result;
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The file's bytes, or None if there are more than `limit`.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// UTF-8, or whatever a byte-order mark names. Other bytes are let pass in comments, where they
/// change nothing. Elsewhere they are refused, and the error is the line they are on.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    match had_errors.then(|| first_damaged_line(&text)).flatten() {
        Some(line) => Err(line),
        None => Ok(text),
    }
}

pub fn not_utf8(name: &str, line: usize) -> anyhow::Error {
    bad_input!("{name}:{line}: this line is not UTF-8\nhint: save the file as UTF-8")
}

pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn first_damaged_line(text: &str) -> Option<usize> {
    let (mut line, mut open_comments, mut line_comment, mut quote) = (1, 0, false, None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\n' => (line, line_comment) = (line + 1, false),
            _ if line_comment => {}
            '/' if quote.is_none() && characters.next_if_eq(&'*').is_some() => open_comments += 1,
            '*' if open_comments > 0 && characters.next_if_eq(&'/').is_some() => open_comments -= 1,
            _ if open_comments > 0 => {}
            char::REPLACEMENT_CHARACTER => return Some(line),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => {}
            '\'' | '"' => quote = Some(character),
            '-' => line_comment = characters.peek() == Some(&'-'),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_names_the_encoding_and_is_dropped() {
        assert_eq!(decode(b"\xef\xbb\xbfSELECT 1").unwrap(), "SELECT 1");
        assert_eq!(decode(b"\xff\xfe1\0;\0").unwrap(), "1;");
    }

    #[test]
    fn latin_1_passes_in_comments_and_is_refused_in_values() {
        assert!(decode(b"-- l'\xe9t\xe9\nSELECT /* caf\xe9 */ 1").is_ok());
        assert_eq!(decode(b"-- fine\nSELECT '-- caf\xe9'"), Err(2));
    }
}
