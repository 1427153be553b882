//! A captured query as the text of its two files.
//!
//! A constant that never varied stays in the SQL, where the planner and the grammar may need it. One that varied becomes
//! a parameter of the type that the parser gave it, so that `k * 1.5` is not read as a whole number.

use super::form::Gap;
use super::secrets::is_secret_value;
use super::skeleton::ValueForm;
use super::tally::CapturedQuery;
use super::values::ValueKind;
use crate::experiment::QueryNotes;
use crate::password::{self, HIDDEN};
use crate::words;
use std::collections::HashMap;

/// With fewer calls, a constant that did not vary may still be someone's data, which does not belong in reports.
const ENOUGH_TO_BE_FIXED: usize = 20;

type ValueColumn<'a> = Vec<(ValueKind, &'a str)>;

pub struct QueryFile {
    pub sql: String,
    pub csv: Option<String>,
    pub is_drawn: bool,
    pub has_hidden_values: bool,
}

impl QueryFile {
    pub fn of(query: &CapturedQuery) -> Self {
        let gaps = Vec::from_iter(query.statements.iter().flat_map(|form| &form.gaps));
        let is_drawn = query.sample.is_empty();
        let rows = if is_drawn { std::slice::from_ref(&query.first) } else { &query.sample };
        let (mut columns, mut has_hidden_values) = (vec![ValueColumn::new(); gaps.len()], false);
        for row in rows {
            let mut row = Vec::from_iter(row.iter());
            has_hidden_values |= hide_secrets(&gaps, &mut row);
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }

        let (mut numbers, mut parameters, mut first) = (HashMap::new(), Vec::new(), 0);
        let mut statements = Vec::new();
        for form in &query.statements {
            statements.push(form.render(|index, gap| {
                let column = &columns[first + index];
                if stays_a_constant(gap, column, is_drawn) {
                    return constant(gap, column[0]);
                }
                // The same value in like places is one parameter, as a GROUP BY demands.
                let likeness = match gap.form {
                    ValueForm::Parameter(place) => format!("{first} {place}"),
                    _ if is_drawn => format!("{}", first + index),
                    _ if type_of(column).is_some() => String::new(),
                    _ => gap.context.clone(),
                };
                let number = *numbers.entry((likeness, column)).or_insert_with(|| {
                    parameters.push(column);
                    parameters.len()
                });
                format!("${number}{}", cast(gap, column))
            }));
            first += form.gaps.len();
        }
        if statements.len() > 1 || !query.commits {
            statements.insert(0, "BEGIN".to_owned());
            statements.push(if query.commits { "COMMIT" } else { "ROLLBACK" }.to_owned());
        }

        let calls = query.recorded.calls as f64;
        let notes = QueryNotes {
            calls: Some(calls),
            rows: query.recorded.rows.map(|rows| rows / calls).filter(|_| is_drawn),
            buffers: query.recorded.buffers.map(|buffers| buffers / calls).filter(|_| is_drawn),
            is_drawn,
        };
        let remarks = [
            (!query.guesses.is_empty())
                .then(|| format!("-- Guessed: {}.\n", words::list(&query.guesses, "and"))),
            has_hidden_values.then(|| format!("-- {HIDDEN} stands for what may have been a password.\n")),
        ];
        let sql = password::hide_in_sql(&String::from_iter(statements.iter().map(|it| format!("{it};\n"))));
        QueryFile {
            sql: format!("{notes}{}{sql}", String::from_iter(remarks.into_iter().flatten())),
            csv: (!is_drawn && !parameters.is_empty()).then(|| csv(&parameters)),
            is_drawn,
            has_hidden_values,
        }
    }
}

/// Returns whether there were any.
fn hide_secrets(gaps: &[&Gap], row: &mut [(ValueKind, &str)]) -> bool {
    let is_secret = |index: &usize| {
        let ((kind, text), before) = (row[*index], index.checked_sub(1).map_or("", |before| row[before].1));
        !matches!(kind, ValueKind::Null | ValueKind::Boolean | ValueKind::Unknown)
            && !["", "t", "f"].contains(&text)
            && (gaps[*index].is_secret || (kind == ValueKind::Untyped && is_secret_value(text, before)))
    };
    let places = Vec::from_iter((0..row.len()).filter(is_secret));
    let secrets = Vec::from_iter(places.iter().map(|index| row[*index].1).filter(|text| text.len() > 3));
    for (index, (kind, text)) in row.iter_mut().enumerate() {
        if places.contains(&index) || secrets.iter().any(|secret| text.contains(secret)) {
            // Its type must still take it.
            *text = match kind {
                _ if text.starts_with('{') => "{}",
                _ if text.starts_with('[') => "[]",
                ValueKind::Untyped => HIDDEN,
                _ => "0",
            };
        }
    }
    !places.is_empty()
}

fn stays_a_constant(gap: &Gap, column: &ValueColumn, is_drawn: bool) -> bool {
    let ((kind, text), is_bound) = (column[0], matches!(gap.form, ValueForm::Parameter(_)));
    let could_be_data = gap.is_data && column.len() < ENOUGH_TO_BE_FIXED && kind != ValueKind::Boolean;
    match kind {
        ValueKind::Unknown => false,
        _ if is_drawn => !gap.is_data || !is_bound && kind != ValueKind::Untyped,
        _ if column.iter().any(|other| *other != (kind, text)) => false,
        ValueKind::Null => true,
        _ => !is_bound && !could_be_data,
    }
}

fn constant(gap: &Gap, (kind, text): (ValueKind, &str)) -> String {
    let type_name = gap.type_name.as_ref().map(|name| format!("{name} ")).unwrap_or_default();
    match (kind, gap.form) {
        (ValueKind::Null, _) => "NULL".to_owned(),
        (ValueKind::Numeric, ValueForm::List { .. }) => format!("'{text}'::numeric[]"),
        (ValueKind::Untyped, _) => format!("{type_name}'{}'", text.replace('\'', "''")),
        _ => text.to_owned(),
    }
}

fn type_of(column: &ValueColumn) -> Option<&'static str> {
    column.iter().map(|(kind, _)| *kind).max()?.type_name()
}

fn cast(gap: &Gap, column: &ValueColumn) -> String {
    match (gap.type_name.as_deref().or(type_of(column)), gap.form) {
        (Some(name), ValueForm::List { .. }) => format!("::{name}[]"),
        (Some(name), _) => format!("::{name}"),
        (None, _) if gap.lacks_a_type => "::text".to_owned(),
        (None, _) => String::new(),
    }
}

/// The csv crate does not tell NULL from an empty text.
fn csv(columns: &[&ValueColumn]) -> String {
    let cell = |(kind, text): (ValueKind, &str)| match kind {
        ValueKind::Null => String::new(),
        _ if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte)) => {
            text.to_owned()
        }
        _ => format!("\"{}\"", text.replace('"', "\"\"")),
    };
    let names = Vec::from_iter((1..=columns.len()).map(|number| format!("${number}"))).join(",");
    let line = |row: usize| Vec::from_iter(columns.iter().map(|column| cell(column[row]))).join(",") + "\n";
    format!("{names}\n{}", String::from_iter((0..columns[0].len()).map(line)))
}
