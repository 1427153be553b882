//! Runs a query with some of its values, and takes it back.

use super::generic_plan::{own_statements, parameters_of, undone};
use crate::observe::statement::can_have_a_plan;
use crate::script::{QueryValues, Rows, Script, words_of};
use crate::wire::{self, Connection, row_values, tag};
use anyhow::Result;
use serde_json::Value;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FEWEST_ROWS: usize = 3;
const LONGEST: Duration = Duration::from_millis(500);
/// The limit on time has ended it, or it writes and this is the data itself. Measuring will deal with either.
const NO_FAULT: [&str; 2] = ["57014", "25006"];

pub struct Trial<'a> {
    pub session: &'a mut Connection,
    pub script: &'a Script,
}

impl Trial<'_> {
    /// A change may fail with some of them, as when its row's parent is not in the data. It then keeps only those that
    /// there was time to try. The error is the server's, if none worked.
    pub fn rows_that_work(&mut self, values: &QueryValues) -> Result<Arc<Rows>> {
        let changes = |sql: &str| {
            words_of(sql).any(|word| ["insert", "update", "delete", "merge"].contains(&word.as_str()))
        };
        let (began, mut kept, mut failure) = (Instant::now(), Rows::default(), None);
        let is_a_change = own_statements(self.script).any(|sql| changes(sql.text()));
        for row in 0..values.rows.count().max(1) {
            let is_enough = row >= FEWEST_ROWS || (failure.is_none() && !is_a_change && row > 0);
            if is_enough && began.elapsed() > LONGEST
                || (row == FEWEST_ROWS && failure.is_none() && !is_a_change)
            {
                break;
            }
            match self.run(values, row, "") {
                Ok(_) if values.rows.count() == 0 => return Ok(values.rows.clone()),
                Ok(_) => {
                    kept.begin_row();
                    let own = values.rows.get(row, self.script.parameters_to_draw().len());
                    own.for_each(|value| kept.push(value.and_then(|bytes| str::from_utf8(bytes).ok())));
                }
                Err(error) => match error.downcast::<wire::Error>()? {
                    wire::Error::Server(error) if NO_FAULT.contains(&error.sqlstate.as_str()) => {
                        return Ok(values.rows.clone());
                    }
                    wire::Error::Server(error) if !error.ends_the_session() => {
                        failure = failure.or(Some(error))
                    }
                    other => return Err(other.into()),
                },
            }
        }
        match failure {
            Some(error) if kept.count() == 0 => Err(wire::Error::Server(error).into()),
            None if !is_a_change => Ok(values.rows.clone()),
            _ => Ok(Arc::new(kept)),
        }
    }

    /// The mean rows and buffers of a call. None if it failed or took too long.
    pub fn work(&mut self, values: &QueryValues) -> Result<Option<[f64; 2]>> {
        const CALLS: usize = 5;
        let (began, mut calls, mut total) = (Instant::now(), 0.0, [0.0; 2]);
        for row in
            (0..values.rows.count().min(CALLS)).take_while(|row| *row == 0 || began.elapsed() < LONGEST)
        {
            let Ok(answers) = self.run(values, row, "EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) ")
            else {
                return Ok(None);
            };
            for answer in answers.iter().filter_map(|answer| serde_json::from_str::<Value>(answer).ok()) {
                let top = &answer[0]["Plan"];
                let source = if top["Node Type"] == "ModifyTable" { &top["Plans"][0] } else { top };
                let figure = |node: &Value, key: &str| node[key].as_f64().unwrap_or(0.0);
                total[0] += figure(source, "Actual Rows");
                total[1] += figure(top, "Shared Hit Blocks") + figure(top, "Shared Read Blocks");
            }
            calls += 1.0;
        }
        Ok(Some(total.map(|sum| sum / calls)))
    }

    /// With an `explain`, returns what it gives for each statement.
    fn run(&mut self, values: &QueryValues, row: usize, explain: &str) -> Result<Vec<String>> {
        let (script, text) = (self.script, |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        let width = script.parameters_to_draw().len();
        let own = (width > 0).then(|| values.rows.get(row, width)).into_iter().flatten().enumerate();
        let own =
            Vec::from_iter(own.map(
                |(index, value)| match values.new_keys.iter().find(|key| key.0 == index) {
                    Some((_, key)) => value.map(|old| key.with(old, row as u64, text)),
                    None => value.map(text),
                },
            ));
        undone(self.session, |session| {
            let mut answers = Vec::new();
            for sql in own_statements(script) {
                let parameters =
                    Vec::from_iter(parameters_of(script, sql).into_iter().map(|index| own[index].clone()));
                let prefix = if can_have_a_plan(sql.text()) { explain } else { "" };
                session.stream_one(&format!("{prefix}{}", sql.parameterised()), &parameters, |frame| {
                    let is_wanted = frame.tag == tag::DATA_ROW && !prefix.is_empty();
                    answers.extend(
                        is_wanted.then(|| row_values(frame.body).flatten().map(text).collect::<String>()),
                    );
                })?;
            }
            Ok(answers)
        })
    }
}
