//! Makes a text of pg_stat_statements one that a server takes. It has `$n` in places where only a constant may stand.

use super::prepared;
use super::tokens::{self, INTERVAL_FIELDS, Lexeme, SqlToken};

/// From 18, it stands for the rest of a list.
const SQUASHED: &str = " /*, ... */";

/// Also returns what had to be guessed.
pub fn repair(stored: &str) -> (String, Vec<&'static str>) {
    let sql = prepared::body(stored, |number| format!("${number}")).unwrap_or_else(|| stored.to_owned());
    let (all, mut guesses) = (tokens::tokens(&sql), Vec::new());
    let (openings, mut text, mut copied) = (tokens::openings(&all), String::new(), 0);
    for (at, token) in all.iter().enumerate().filter(|(_, token)| token.lexeme == Lexeme::Parameter) {
        let follows = |words: &[&str]| {
            at >= words.len() && all[at - words.len()..at].iter().zip(words).all(|(a, b)| a.is(b))
        };
        let (own, next) = (token.text, all.get(at + 1));
        let is_squashed = sql[token.range().end..].starts_with(SQUASHED);
        let function = openings[at].and_then(|opening| all.get(opening.checked_sub(1)?));
        let mut guess = |what, text: &str| {
            guesses.extend((!guesses.contains(&what)).then_some(what));
            text.to_owned()
        };
        let (first, last, new) = match (tokens::type_before(&all, at), next) {
            (Some(start), Some(field)) if field.is_among(&INTERVAL_FIELDS) => {
                (start, at + 1, format!("({own}::int * interval '1 {}')", field.text))
            }
            (Some(start), _) => {
                (start, at, format!("{own}::{}", sql[all[start].start..token.start].trim_end()))
            }
            _ if is_squashed && follows(&["array", "["]) && next.is_some() => {
                (at - 2, at + 1, own.to_owned())
            }
            _ if is_squashed => (at, at, format!("{own}, {own}")),
            _ if follows(&["extract", "("]) => (at, at, guess("the field of extract", "year")),
            _ if follows(&["date_part", "("]) => (at, at, guess("the field of date_part", "'year'")),
            _ if follows(&["date_trunc", "("]) => (
                at,
                at,
                unit_elsewhere(&all).map_or_else(|| guess("the unit of date_trunc", "'day'"), str::to_owned),
            ),
            _ if follows(&["at", "time", "zone"]) => (at, at, guess("the time zone", "'UTC'")),
            _ if is_a_bare_number(&all, at, function) => (at, at, format!("{own}::int")),
            _ => continue,
        };
        if all[first].start >= copied {
            text.extend([&sql[copied..all[first].start], &new]);
            copied = all[last].range().end;
        }
    }
    (text + &sql[copied..], guesses)
}

/// A GROUP BY keeps its constants, and the two must be alike.
fn unit_elsewhere<'a>(all: &[SqlToken<'a>]) -> Option<&'a str> {
    let call = all.windows(3).find(|three| three[0].is("date_trunc") && three[2].lexeme == Lexeme::Text)?;
    Some(call[2].text)
}

/// Where nothing tells the server its type, and only a number makes sense.
fn is_a_bare_number(all: &[SqlToken], at: usize, function: Option<&SqlToken>) -> bool {
    let is_in = |names: &[&str]| function.is_some_and(|it| it.is_among(names));
    let is_summed = is_in(&["sum", "avg"]) && all[at - 1].is_among(&["then", "else", "("]);
    let meets_another = matches!(&all[at + 1..], [sign, other, ..] if sign.is_among(&["+", "-", "*", "/"]) && other.lexeme == Lexeme::Parameter);
    let is_alone = all.get(at + 1).is_none_or(|next| !next.is("::"));
    is_alone && (is_summed || meets_another || is_in(&["generate_series"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_server_would_refuse_is_rewritten() {
        for (stored, repaired) in [
            ("a > now() - interval $1", "a > now() - $1::interval"),
            ("timestamp with time zone $1 < a", "$1::timestamp with time zone < a"),
            ("a + interval $1 month", "a + ($1::int * interval '1 month')"),
            ("extract($1 from a)", "extract(year from a)"),
            (
                "date_trunc($1, a) GROUP BY date_trunc('week', a)",
                "date_trunc('week', a) GROUP BY date_trunc('week', a)",
            ),
            ("a IN ($1 /*, ... */)", "a IN ($1, $1 /*, ... */)"),
            ("a = ANY (ARRAY[$1 /*, ... */])", "a = ANY ($1)"),
            ("sum(CASE WHEN a THEN $1 ELSE $2 END)", "sum(CASE WHEN a THEN $1::int ELSE $2::int END)"),
            ("PREPARE p(numeric(5, 2)) AS SELECT $1, $2", "SELECT $1::numeric(5, 2), $2"),
        ] {
            assert_eq!(repair(stored).0, repaired);
        }
    }
}
