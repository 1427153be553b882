//! SQL as a stream of names and punctuation, fed line by line.
//!
//! Comments are left out. Strings are not, since they may be run: as a function's body, or by EXECUTE.

pub const WRITING_WORDS: [&str; 14] = [
    "insert", "update", "delete", "merge", "truncate", "into", "create", "alter", "drop", "refresh", "call",
    "do", "nextval", "setval",
];

#[derive(Clone, Debug, PartialEq)]
pub enum GuardToken {
    /// In lower case unless it was in double quotes. A psql command keeps its backslash.
    Name(String),
    /// Stands for a name that only running can tell: a variable, or format()'s %I.
    Blank,
    Dot,
    /// A string in single quotes begins or ends.
    Quote {
        opens: bool,
        in_body: bool,
    },
    /// Other punctuation, except an opening parenthesis.
    Break,
    /// A semicolon outside strings, or the end of a line with a psql command.
    End,
}

#[derive(Default)]
pub struct Tokenizer {
    /// Inside a string, whether a backslash escapes there.
    string: Option<bool>,
    open_comments: usize,
    /// The outermost dollar quote's tag. What is inside is read as code, but cannot hide its end.
    dollar_tag: Option<String>,
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The name that `text` starts with, and the rest.
fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character| !is_in_name(character)).unwrap_or(text.len()))
}

impl Tokenizer {
    pub fn line(&mut self, mut line: &str) -> Vec<GuardToken> {
        let mut tokens = Vec::new();
        while !line.is_empty() {
            let closing = self.dollar_tag.as_ref().and_then(|tag| line.split_once(tag.as_str()));
            if let Some((inside, after)) = closing {
                self.read(inside, &mut tokens);
                tokens.extend(self.string.map(|_| GuardToken::Quote { opens: false, in_body: true }));
                (*self, line) = (Tokenizer::default(), after);
            } else {
                line = self.read(line, &mut tokens);
            }
        }
        if tokens.iter().any(|token| matches!(token, GuardToken::Name(name) if name.starts_with('\\'))) {
            if self.string.take().is_some() {
                tokens.push(GuardToken::Quote { opens: false, in_body: false });
            }
            tokens.push(GuardToken::End);
        }
        tokens
    }

    /// Stops after the opening of a dollar quote, and returns what is left.
    fn read<'a>(&mut self, mut text: &'a str, tokens: &mut Vec<GuardToken>) -> &'a str {
        while let Some(first) = text.chars().next() {
            let (rest, in_string) = (&text[first.len_utf8()..], self.string.is_some());
            let (name, after_name) = split_name(rest);
            let (token, remaining) = match first {
                '/' if !in_string && rest.starts_with('*') => {
                    self.open_comments += 1;
                    (None, &rest[1..])
                }
                '*' if self.open_comments > 0 && rest.starts_with('/') => {
                    self.open_comments -= 1;
                    (None, &rest[1..])
                }
                _ if self.open_comments > 0 => (None, after_name),
                '-' if !in_string && rest.starts_with('-') => (None, ""),
                '\\' if self.string == Some(true) => (None, rest.strip_prefix(['\'', '\\']).unwrap_or(rest)),
                '\'' if in_string && rest.starts_with('\'') => (None, &rest[1..]),
                '\'' => (self.toggle_string(false), rest),
                'e' | 'E' if !in_string && rest.starts_with('\'') => (self.toggle_string(true), &rest[1..]),
                '$' if !in_string && self.dollar_tag.is_none() && after_name.starts_with('$') => {
                    self.dollar_tag = Some(format!("${name}$"));
                    return &after_name[1..];
                }
                '"' => {
                    // In a string it may have no partner, and ends with the string.
                    let (name, after) = rest
                        .split_at(rest.find(|c| c == '"' || (in_string && c == '\'')).unwrap_or(rest.len()));
                    (Some(GuardToken::Name(name.to_owned())), after.strip_prefix('"').unwrap_or(after))
                }
                ':' if rest.starts_with(':') => (Some(GuardToken::Break), &rest[1..]),
                ':' if !in_string && rest.starts_with('"') => {
                    (Some(GuardToken::Blank), rest[1..].split_once('"').map_or("", |(_, after)| after))
                }
                ':' if !in_string && name.starts_with(char::is_alphabetic) => {
                    (Some(GuardToken::Blank), after_name)
                }
                '%' if name == "I" => (Some(GuardToken::Blank), after_name),
                // The rest of the name is joined on.
                '.' if in_string && (rest.starts_with('\'') || rest.starts_with("%s")) => {
                    tokens.push(GuardToken::Dot);
                    (Some(GuardToken::Blank), rest)
                }
                '.' => (Some(GuardToken::Dot), rest),
                ';' if !in_string => (Some(GuardToken::End), rest),
                '\\' if !in_string && self.dollar_tag.is_none() => {
                    (Some(GuardToken::Name(format!("\\{name}"))), after_name)
                }
                _ if is_in_name(first) => {
                    // A dollar sign inside a name opens no quote.
                    let (name, after) =
                        text.split_at(text.find(|c| !is_in_name(c) && c != '$').unwrap_or(text.len()));
                    (Some(GuardToken::Name(name.to_ascii_lowercase())), after)
                }
                _ if first == '(' || first.is_whitespace() => (None, rest),
                _ => (Some(GuardToken::Break), rest),
            };
            tokens.extend(token);
            text = remaining;
        }
        text
    }

    fn toggle_string(&mut self, has_escapes: bool) -> Option<GuardToken> {
        self.string = self.string.is_none().then_some(has_escapes);
        Some(GuardToken::Quote { opens: self.string.is_some(), in_body: self.dollar_tag.is_some() })
    }
}

/// Every name in `sql`.
pub fn names(sql: &str) -> impl Iterator<Item = String> {
    let mut tokenizer = Tokenizer::default();
    let tokens = sql.lines().flat_map(move |line| tokenizer.line(line));
    tokens.filter_map(|token| if let GuardToken::Name(name) = token { Some(name) } else { None })
}
