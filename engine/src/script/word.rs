//! One word of a meta command.

use crate::script::error::{Problem, quoted};
use crate::script::lexer::{is_space, skip_while};
use crate::script::{Names, Slot, is_valid_name};
use anyhow::Result;

/// A word of a meta command, and its offset in the script.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl Word<'_> {
    pub fn variable(self, names: &mut Names) -> Result<Slot, Problem> {
        self.check_name()?;
        Ok(names.intern(self.text))
    }

    /// What follows the colon, if the word starts with one.
    pub fn after_colon(self) -> Option<Self> {
        Some(Self { text: self.text.strip_prefix(':')?, offset: self.offset + 1 })
    }

    pub fn check_name(self) -> Result<(), Problem> {
        if is_valid_name(self.text) {
            return Ok(());
        }
        Err(Problem::new(self.offset, format!("invalid variable name {}", quoted(self.text)))
            .hint("a name is made of letters, digits and _, and does not start with a digit"))
    }
}

/// Skips whitespace and line continuations.
pub fn skip_separators(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = skip_while(bytes, at, is_space);
        if !bytes[at..].starts_with(b"\\\n") {
            return at;
        }
        at += 2;
    }
}
