//! Goes through scripts as a client would, and leaves the running of each statement to the caller.

use super::Program;
use super::client::ScriptClient;
use crate::experiment::Protocol;
use crate::script::{Action, Sql};
use crate::wire::Frame;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub struct Walk {
    program: Arc<Program>,
    client: ScriptClient,
}

/// A statement with its values drawn.
pub struct Drawn {
    /// Its place among the commands of all scripts.
    pub command: usize,
    pub text: String,
    pub parameters: Vec<Option<String>>,
    /// The same for the same values, whatever the protocol.
    pub values: u64,
    /// The same for the same draws, whatever the statement makes of them.
    pub draws: u64,
    /// The names of its variables, and their values.
    pub arguments: Vec<(String, Option<String>)>,
    /// Later commands may need its result.
    pub is_captured: bool,
}

impl Walk {
    pub fn new(program: &Arc<Program>, seed: u64) -> Result<Self> {
        let (variables, random) = program.deal(seed, 1, 0).0.pop().context("no client was dealt")?;
        Ok(Walk { program: program.clone(), client: ScriptClient::new(variables, random, program) })
    }

    pub fn place_of(&self, command: usize) -> String {
        self.program.place_of(command)
    }

    pub fn begin(&mut self, script: usize) {
        self.client.choose(script);
    }

    /// None at the script's end. Sleeps, pipelines and shell commands are passed over.
    pub fn next_statement(&mut self) -> Result<Option<Drawn>> {
        Ok(self.client.skip_to_sql(&self.program)?.map(|sql| self.draw(sql)))
    }

    fn draw(&self, sql: &Sql) -> Drawn {
        let (variables, mut rendered, mut values) =
            (self.client.variables(), Vec::new(), DefaultHasher::new());
        sql.render(variables, &mut rendered);
        rendered.hash(&mut values);
        let value = |slot: &_| {
            let mut value = Vec::new();
            variables.write_text(*slot, &mut value).then(|| String::from_utf8_lossy(&value).into_owned())
        };
        let (text, parameters) = match self.program.protocol {
            Protocol::Simple => (String::from_utf8_lossy(&rendered).into_owned(), Vec::new()),
            _ => (sql.parameterised().to_owned(), sql.parameters().iter().map(value).collect()),
        };
        let drawn = self.program.scripts.iter().map(|weighted| &weighted.script).flat_map(|script| {
            let set = script.commands.iter().filter_map(|command| match command.action {
                Action::Set(slot, _) | Action::SetDigits(slot, _) => Some(slot),
                _ => None,
            });
            set.chain(script.parameters_to_draw().iter().copied())
        });
        let mut draws = DefaultHasher::new();
        drawn.for_each(|slot| value(&slot).hash(&mut draws));
        let named =
            sql.parameters().iter().map(|slot| (self.program.names.name(*slot).to_owned(), value(slot)));
        Drawn {
            draws: draws.finish(),
            arguments: BTreeMap::from_iter(named).into_iter().collect(),
            command: self.client.command_number(&self.program),
            text,
            parameters,
            values: values.finish(),
            is_captured: sql.capture().is_some(),
        }
    }

    /// For each message of the latest statement's answer.
    pub fn take(&mut self, frame: Frame) -> Result<()> {
        Ok(self.client.capture(frame, &self.program)?)
    }
}
