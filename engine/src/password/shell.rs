//! Passwords in shell commands.

use super::names::is_a_secrets_name;
use super::place::{DEEPEST, PasswordPlace, Unquoted};
use super::{connection, is_harmless};

/// Stands for whatever the shell would put in.
const EXPANSION: &str = "%s";

/// For quoted text, which may be in any language. It gets the depth too.
type Scanner = fn(&str, usize) -> Vec<PasswordPlace>;

pub(super) fn find(text: &str, depth: usize, in_quoted: Scanner) -> Vec<PasswordPlace> {
    if depth >= DEEPEST {
        return connection::find(text);
    }
    let (mut found, mut at) = (Vec::new(), 0);
    let (mut earlier, mut document_end) = ([String::new(), String::new()], None::<String>);
    while let Some(first) = text[at..].chars().next() {
        if let Some(end) = document_end.take_if(|_| first == '\n') {
            let lines = text[at..].split_inclusive('\n').skip(1).take_while(|line| line.trim() != end);
            let document = &text[at..=at + lines.map(str::len).sum::<usize>()];
            found.extend(in_quoted(document, depth).into_iter().map(|found| found.moved(at)));
            at += document.len();
        } else if ends_a_word(first) {
            if "\n;|&".contains(first) {
                earlier = Default::default();
            }
            at += first.len_utf8();
        } else {
            let before = text[..at].trim_end();
            let word = word_at(text, &mut at, &mut found, depth, in_quoted);
            if before.ends_with("<<") && !before.ends_with("<<<") {
                document_end = Some(word.text.trim_start_matches('-').to_owned());
            }
            found.extend(word.locate(in_word(&word.text, &earlier, depth, in_quoted)));
            earlier = [std::mem::take(&mut earlier[1]), word.text];
        }
    }
    found
}

fn ends_a_word(character: char) -> bool {
    character.is_whitespace() || ";|&<>()".contains(character)
}

fn in_word(
    word: &str,
    [program, option]: &[String; 2],
    depth: usize,
    in_quoted: Scanner,
) -> Vec<PasswordPlace> {
    let is_its_value = option.starts_with('-')
        && !option.starts_with("--no-")
        && !option.contains('=')
        && is_a_secrets_name(option)
        && !word.starts_with('-');
    let assigned = word.split_once('=').filter(|(name, value)| {
        !name.contains([' ', '?', '&', '\n'])
            && is_a_secrets_name(name)
            && !is_harmless(value.split_whitespace().next().unwrap_or_default())
    });
    match assigned {
        _ if is_its_value => Vec::from_iter(PasswordPlace::at(word, 0..word.len())),
        Some((name, _)) => Vec::from_iter(PasswordPlace::at(word, name.len() + 1..word.len())),
        None if program.ends_with("sh") && option.starts_with('-') && option.ends_with('c') => {
            find(word, depth + 1, in_quoted)
        }
        // An option's value may be a statement.
        None => {
            let name = word.split_once('=').map(|(name, _)| name).filter(|name| name.starts_with("--"));
            let start = name.filter(|name| !name.contains(' ')).map_or(0, |name| name.len() + 1);
            in_quoted(&word[start..], depth).into_iter().map(|found| found.moved(start)).collect()
        }
    }
}

/// Moves `at` past the word. What the commands inside it hold goes to `found`.
fn word_at(
    text: &str,
    at: &mut usize,
    found: &mut Vec<PasswordPlace>,
    depth: usize,
    in_quoted: Scanner,
) -> Unquoted {
    let (mut word, mut quote) = (Unquoted::default(), None);
    while let Some(first) = text[*at..].chars().next().filter(|first| quote.is_some() || !ends_a_word(*first))
    {
        let start = *at;
        *at += first.len_utf8();
        let second = text[*at..].chars().next();
        match (first, quote, second) {
            _ if quote == Some(first) => quote = None,
            ('\'' | '"', None, _) => quote = Some(first),
            (_, Some('\''), _) => word.push(first, start..*at),
            ('\\', _, Some('\n')) => *at += 1,
            ('\\', _, Some(second)) if quote.is_none() || "$`\"\\".contains(second) => {
                *at += second.len_utf8();
                word.push(second, start..*at);
            }
            _ => match expansion_length(&text[start..]) {
                Some(length) => {
                    if first == '`' || second == Some('(') {
                        let command = text[*at..start + length].trim_end_matches('`');
                        found.extend(
                            find(command, depth + 1, in_quoted).into_iter().map(|found| found.moved(*at)),
                        );
                    }
                    *at = start + length;
                    EXPANSION.chars().for_each(|character| word.push(character, start..*at));
                }
                None => word.push(first, start..*at),
            },
        }
    }
    word
}

/// Of a variable or a command's output. One with a default, as in `${A:-b}`, is left to be read as text.
fn expansion_length(text: &str) -> Option<usize> {
    let name_length =
        |text: &str| text.bytes().take_while(|c| c.is_ascii_alphanumeric() || *c == b'_').count();
    let up_to = |end: Option<usize>| Some(end.map_or(text.len(), |end| end + 2));
    match text.as_bytes() {
        [b'`', ..] => up_to(text[1..].find('`')),
        [b'$', b'(', ..] => {
            let mut open = 0;
            up_to(text[1..].find(|c| {
                open += i64::from(c == '(') - i64::from(c == ')');
                open == 0
            }))
        }
        [b'$', b'{', ..] => {
            Some(name_length(&text[2..]) + 3).filter(|end| text.get(end - 1..*end) == Some("}"))
        }
        [b'$', ..] => Some(name_length(&text[1..]) + 1).filter(|length| *length > 1),
        _ => None,
    }
}
