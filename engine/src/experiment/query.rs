//! What makes a script's text a query: its values, and what its first comments say of it.

use super::ParameterFile;
use crate::script::QueryValues;
use std::fmt;
use std::sync::{Arc, OnceLock};

const CALLS: &str = "calls";
const ROWS: &str = "rows per call";
const BUFFERS: &str = "buffers per call";
const VALUES: &str = "values";

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub parameters_sha256: Option<String>,
    /// They are the user's data, and so are not stored.
    pub parameters: Option<Arc<ParameterFile>>,
    pub notes: QueryNotes,
    /// It runs in a mix.
    pub commits: bool,
    /// Of a captured query, once it has been tried on the data. None if it cannot be run. Every copy of the experiment
    /// shares them.
    pub replayed: Arc<OnceLock<Option<QueryValues>>>,
}

/// From lines such as `-- calls: 1200`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueryNotes {
    pub calls: Option<f64>,
    /// For each call in production. Drawn values are to do as much work.
    pub rows: Option<f64>,
    pub buffers: Option<f64>,
    /// Its values are to be drawn from the data.
    pub is_drawn: bool,
}

impl Query {
    pub fn values(&self) -> QueryValues {
        match self.replayed.get() {
            Some(Some(values)) => values.clone(),
            _ => QueryValues {
                rows: self.parameters.as_ref().map(|file| file.rows()).unwrap_or_default(),
                new_keys: Vec::new(),
            },
        }
    }

    pub fn is_planned_only(&self) -> bool {
        matches!(self.replayed.get(), Some(None))
    }
}

impl QueryNotes {
    pub const DRAWN: &str = "-- values: drawn from the data";

    /// The error is the line whose number cannot be read.
    pub fn of(sql: &str) -> Result<Self, usize> {
        let (mut notes, lines) = (QueryNotes::default(), super::text::with_plain_line_ends(sql));
        let comments =
            lines.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with("--"));
        for (line, number) in comments.zip(1usize..) {
            let Some((name, value)) = line.trim_start_matches('-').split_once(':') else { continue };
            let value = value.trim().to_lowercase();
            let figure = match Vec::from_iter(name.to_lowercase().split_whitespace()).join(" ").as_str() {
                CALLS => &mut notes.calls,
                ROWS => &mut notes.rows,
                BUFFERS => &mut notes.buffers,
                VALUES => {
                    notes.is_drawn |= value.starts_with("drawn");
                    continue;
                }
                _ => continue,
            };
            // With words, it is a comment like any other.
            if value.contains(char::is_numeric) && !value.contains(|it: char| it.is_alphabetic() && it != 'e')
            {
                *figure = Some(value.parse().ok().filter(|it| (0.0..1e18).contains(it)).ok_or(number)?);
            }
        }
        Ok(notes)
    }

    pub fn is_empty(&self) -> bool {
        *self == QueryNotes::default()
    }
}

impl fmt::Display for QueryNotes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, figure) in [(CALLS, self.calls), (ROWS, self.rows), (BUFFERS, self.buffers)] {
            figure.map_or(Ok(()), |figure| writeln!(f, "-- {name}: {}", (figure * 100.0).round() / 100.0))?;
        }
        if self.is_drawn { writeln!(f, "{}", Self::DRAWN) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_among_the_first_comments_counts_calls() {
        let calls = |sql| QueryNotes::of(sql).map(|notes| notes.calls);
        assert_eq!(calls("\r\n-- mine\r\n--Calls : 12 \r\nSELECT 1"), Ok(Some(12.0)));
        assert_eq!(calls("-- calls: 3 functions\nSELECT 1\n-- calls: 4"), Ok(None));
        assert_eq!(calls("\n-- calls: 1,200"), Err(2));
    }
}
