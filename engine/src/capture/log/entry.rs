//! One entry of a server's log, whatever its format, and what its message means.

use crate::capture::skeleton::Bound;
use std::borrow::Cow;

/// What the log does not tell is empty.
#[derive(Default)]
pub struct LogEntry<'a> {
    /// The process id, or the session's.
    pub session: &'a str,
    pub user: &'a str,
    pub database: &'a str,
    pub severity: &'a str,
    pub message: &'a str,
    pub detail: &'a str,
    /// The one that an error is about.
    pub statement: &'a str,
    pub query_id: Option<i64>,
}

pub enum LogEvent<'a> {
    /// With a duration, it has succeeded. Without, it is about to run.
    Statement {
        sql: &'a str,
        milliseconds: Option<f64>,
    },
    /// Of the session's last statement.
    Duration(f64),
    Error,
    Connection {
        user: &'a str,
        database: &'a str,
    },
    Disconnection,
}

impl<'a> LogEntry<'a> {
    pub fn event(&self) -> Option<LogEvent<'a>> {
        match self.severity {
            "LOG" => {}
            "ERROR" | "FATAL" if !self.statement.is_empty() => return Some(LogEvent::Error),
            _ => return None,
        }
        let (mut message, mut milliseconds) = (self.message.trim_start_matches("00000: "), None);
        if let Some(rest) = message.strip_prefix("duration: ") {
            let (number, rest) = rest.split_once(" ms")?;
            (message, milliseconds) = (rest.trim_start(), Some(number.parse().ok()?));
        }
        if let Some(rest) = message.strip_prefix("connection authorized: user=") {
            let (user, rest) = rest.split_once(" database=")?;
            let end =
                [" application_name=", " SSL ", " GSS "].iter().filter_map(|next| rest.find(next)).min();
            return Some(LogEvent::Connection { user, database: &rest[..end.unwrap_or(rest.len())] });
        }
        match message.split_once(": ") {
            Some(("statement", sql)) => Some(LogEvent::Statement { sql, milliseconds }),
            // It fetches more rows of a run that has been counted.
            Some((head, _)) if head.starts_with("execute fetch from ") => None,
            Some((head, sql)) if head.starts_with("execute ") => {
                Some(LogEvent::Statement { sql, milliseconds })
            }
            Some(("disconnection", _)) => Some(LogEvent::Disconnection),
            _ => milliseconds.filter(|_| message.is_empty()).map(LogEvent::Duration),
        }
    }
}

/// The values in `parameters: $1 = 'O''B', $2 = NULL`, as far as they are whole. From 17 it has a capital.
pub fn parameters(detail: &str) -> Vec<Bound<'_>> {
    let mut all = Vec::new();
    let Some(mut rest) = detail.strip_prefix(['p', 'P']).and_then(|it| it.strip_prefix("arameters: ")) else {
        return all;
    };
    while let Some((_, value)) = rest.split_once(" = ") {
        let Some(inside) = value.strip_prefix('\'') else {
            let Some(after) = value.strip_prefix("NULL") else { break };
            all.push(None);
            rest = after;
            continue;
        };
        let Some(end) = closing_quote(inside) else { break };
        let text = &inside[..end];
        all.push(Some(if text.contains('\'') { Cow::Owned(text.replace("''", "'")) } else { text.into() }));
        rest = &inside[end + 1..];
    }
    all
}

fn closing_quote(inside: &str) -> Option<usize> {
    let mut end = inside.find('\'')?;
    while inside[end + 1..].starts_with('\'') {
        end += 2 + inside[end + 2..].find('\'')?;
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_look_like_the_next_one() {
        let read =
            parameters("Parameters: $1 = 'O''B, $2 = ''x', $2 = NULL, $3 = '\\x00\n', $4 = '', $5 = 'cut");
        assert_eq!(read, [Some("O'B, $2 = 'x"), None, Some("\\x00\n"), Some("")].map(|it| it.map(Cow::from)));
    }
}
