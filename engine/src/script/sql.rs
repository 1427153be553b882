//! An SQL command, and the substitution of variables into it.

use std::ops::Range;

use super::lexer::skip_while;
use super::variables::{Names, Slot, Variables, continues_name, is_valid_name, starts_name};

/// The most parameters that a statement may have in the extended and prepared protocols.
pub const MAX_PARAMETERS: usize = 255;

#[derive(Clone, Debug)]
pub struct Sql {
    text: String,
    parameterised: String,
    /// Where each `:name` is in `text`, in step with `parameters`.
    mentions: Vec<Range<usize>>,
    parameters: Vec<Slot>,
    pub(super) capture: Option<Capture>,
}

/// The `\gset` or `\aset` that stores a command's result in variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capture {
    pub prefix: String,
    /// True for `\aset`.
    pub all: bool,
}

impl Sql {
    /// Like pgbench, finds variables inside quotes and comments too: scripts rely on `':name'`.
    pub(super) fn new(text: String, names: &mut Names) -> Self {
        let bytes = text.as_bytes();
        let mut parameterised = String::with_capacity(text.len());
        let (mut mentions, mut parameters) = (Vec::new(), Vec::new());
        let (mut position, mut copied) = (0, 0);
        while let Some(distance) = memchr::memchr(b':', &bytes[position..]) {
            let colon = position + distance;
            if !bytes.get(colon + 1).copied().is_some_and(starts_name) {
                position = skip_while(bytes, colon, |byte| byte == b':');
                continue;
            }
            position = skip_while(bytes, colon + 1, continues_name);
            mentions.push(colon..position);
            parameters.push(names.intern(&text[colon + 1..position]));
            parameterised.push_str(&text[copied..colon]);
            parameterised.push('$');
            parameterised.push_str(itoa::Buffer::new().format(parameters.len()));
            copied = position;
        }
        parameterised.push_str(&text[copied..]);
        Self { text, parameterised, mentions, parameters, capture: None }
    }

    /// For a query: colons mean nothing, and `places` are those of its `$n`. Only the extended protocols can send it.
    pub(super) fn with_parameters(
        text: String,
        places: impl IntoIterator<Item = (Range<usize>, Slot)>,
    ) -> Self {
        let (mut parameterised, mut copied) = (String::new(), 0);
        let (mut mentions, mut parameters) = (Vec::new(), Vec::new());
        for (place, slot) in places {
            // The server refuses a gap in the numbers.
            let index = parameters.iter().position(|known| *known == slot).unwrap_or(parameters.len());
            parameterised += &format!("{}${}", &text[copied..place.start], index + 1);
            copied = place.end;
            if index == parameters.len() {
                mentions.push(place);
                parameters.push(slot);
            }
        }
        parameterised.push_str(&text[copied..]);
        Self { text, parameterised, mentions, parameters, capture: None }
    }

    /// The command with its variables as written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Appends the command for the simple protocol. An undefined variable stays as written.
    pub fn render(&self, variables: &Variables, out: &mut Vec<u8>) {
        let text = self.text.as_bytes();
        let mut copied = 0;
        for (mention, &slot) in self.mentions.iter().zip(&self.parameters) {
            out.extend_from_slice(&text[copied..mention.start]);
            copied = if variables.paste(slot, out) { mention.end } else { mention.start };
        }
        out.extend_from_slice(&text[copied..]);
    }

    /// The command with `$1`, `$2` and so on in place of its variables.
    pub fn parameterised(&self) -> &str {
        &self.parameterised
    }

    /// The variable behind each `$n`. A variable used twice is two parameters.
    pub fn parameters(&self) -> &[Slot] {
        &self.parameters
    }

    /// The `made` of `o.made >= $1`.
    pub(super) fn column_before(&self, slot: Slot) -> Option<&str> {
        let mention = &self.mentions[self.parameters.iter().position(|own| *own == slot)?];
        let before = self.text[..mention.start].trim_end();
        let left = before.strip_suffix(['=', '<', '>'])?.trim_end_matches(['=', '<', '>', '!']);
        let mut words =
            left.trim_end().trim_end_matches('"').rsplit(|it: char| !it.is_alphanumeric() && it != '_');
        words.next().filter(|word| is_valid_name(word))
    }

    pub fn capture(&self) -> Option<&Capture> {
        self.capture.as_ref()
    }
}

/// The words of SQL after any opening comments, in lower case. Those in strings and later comments are among them.
pub fn words_of(sql: &str) -> impl Iterator<Item = String> {
    let mut rest = sql.trim_start();
    while let Some((_, end)) = [("--", "\n"), ("/*", "*/")].iter().find(|(start, _)| rest.starts_with(start))
    {
        rest = rest.split_once(end).map_or("", |(_, after)| after.trim_start());
    }
    rest.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Value;

    const TEXT: &str = "SELECT :a::int, x::a, '12:30', ':a', :ab, :é -- :a:";

    #[test]
    fn values_are_pasted_in_anywhere_and_not_rescanned() {
        let mut names = Names::new();
        let sql = Sql::new(TEXT.to_owned(), &mut names);
        let mut variables = Variables::new(&names);
        variables.set(names.intern("a"), Value::Int(-5));
        variables.set_text(names.intern("é"), b":a");
        let mut out = b"Q".to_vec();
        sql.render(&variables, &mut out);
        assert_eq!(out, b"QSELECT -5::int, x::a, '12:30', '-5', :ab, :a -- -5:");
    }

    #[test]
    fn every_mention_is_a_parameter_of_its_own() {
        let mut names = Names::new();
        let sql = Sql::new(TEXT.to_owned(), &mut names);
        assert_eq!(sql.parameterised(), "SELECT $1::int, x::a, '12:30', '$2', $3, $4 -- $5:");
        assert_eq!(sql.parameters(), ["a", "a", "ab", "é", "a"].map(|name| names.intern(name)));
    }
}
