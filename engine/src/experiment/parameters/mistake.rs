//! What is wrong with a parameter file, and where.

use crate::bad_input;
use std::path::Path;

/// It quotes no value, since those are the user's data.
pub struct Mistake {
    pub line: usize,
    pub message: String,
}

impl Mistake {
    pub fn new(line: usize, problem: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
        Mistake { line, message: format!("{}\nhint: {}", problem.as_ref(), hint.as_ref()) }
    }

    pub fn in_file(self, path: &Path) -> anyhow::Error {
        bad_input!("{}:{}: {}", path.display(), self.line, self.message)
    }
}
