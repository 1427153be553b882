//! SQL as a stream of names and punctuation, fed line by line.
//!
//! Comments are left out. Strings are not, since they may be run: as a function's body, or by EXECUTE.

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// In lower case unless it was in double quotes. A psql command keeps its backslash.
    Name(String),
    Dot,
    /// A semicolon outside strings, or the end of a psql command's line.
    End,
}

#[derive(Default)]
pub struct Tokenizer {
    in_string: bool,
    open_comments: usize,
}

impl Tokenizer {
    pub fn line(&mut self, line: &str) -> Vec<Token> {
        let is_psql_command =
            !self.in_string && self.open_comments == 0 && line.trim_start().starts_with('\\');
        let mut tokens = Vec::new();
        let mut characters = line.chars().peekable();
        let continues_name = |c: &char| c.is_alphanumeric() || *c == '_';
        while let Some(character) = characters.next() {
            match character {
                '/' if !self.in_string && characters.next_if_eq(&'*').is_some() => self.open_comments += 1,
                '*' if self.open_comments > 0 && characters.next_if_eq(&'/').is_some() => {
                    self.open_comments -= 1
                }
                _ if self.open_comments > 0 => {}
                '-' if !self.in_string && characters.peek() == Some(&'-') => break,
                '\'' => self.in_string = !self.in_string,
                '"' => {
                    // In a string it may have no partner, and ends with the string.
                    let in_name = |c: &char| *c != '"' && !(self.in_string && *c == '\'');
                    tokens.push(Token::Name(std::iter::from_fn(|| characters.next_if(in_name)).collect()));
                    characters.next_if_eq(&'"');
                }
                '.' => tokens.push(Token::Dot),
                ';' if !self.in_string => tokens.push(Token::End),
                first if continues_name(&first) || (first == '\\' && !self.in_string) => {
                    let name = std::iter::once(first)
                        .chain(std::iter::from_fn(|| characters.next_if(continues_name)));
                    tokens.push(Token::Name(String::from_iter(name).to_ascii_lowercase()));
                }
                _ => {}
            }
        }
        if is_psql_command {
            self.in_string = false;
            tokens.push(Token::End);
        }
        tokens
    }
}

/// Every name in `sql`.
pub fn names(sql: &str) -> impl Iterator<Item = String> {
    let mut tokenizer = Tokenizer::default();
    let tokens = sql.lines().flat_map(move |line| tokenizer.line(line));
    tokens.filter_map(|token| if let Token::Name(name) = token { Some(name) } else { None })
}
