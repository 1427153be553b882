//! Goes through a workload's scripts on one connection, and notes each statement's plan and result.

use crate::driver::{Drawn, Program, Walk};
use crate::experiment::Protocol;
use crate::observe::statement::{self, Request, Volatile};
use crate::script::{Action, Command};
use crate::store::StatementRecord;
use crate::wire::{self, Connection, tag};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A script is gone through several times, for its branches and for more results, while that is quick.
const MOST_OPERATIONS: usize = 8;
const QUICK: Duration = Duration::from_millis(200);
/// So that equal values print alike. Floats had that many digits before 12, also inside an array or a text.
const ALIKE_IN_PRINT: [&str; 4] =
    ["extra_float_digits = 0", "DateStyle = ISO", "IntervalStyle = postgres", "bytea_output = hex"];
const TRANSACTION_CONTROL: [&str; 6] = ["begin", "start", "commit", "end", "rollback", "abort"];

pub struct Inspector<'a> {
    program: &'a Program,
    session: Connection,
    /// The data is not ours to throw away. All happens in one read-only transaction.
    is_guest: bool,
    in_transaction: bool,
    volatile: Volatile,
    /// The commands whose tables are to be summed too.
    pub doubted: Vec<usize>,
    /// By command, each with whether its results can be compared.
    found: BTreeMap<usize, (StatementRecord, bool)>,
}

fn has_a_plan(command: &Command) -> bool {
    matches!(&command.action, Action::Sql(sql) if statement::can_have_a_plan(sql.text()))
}

/// Whether there is anything to inspect.
pub fn has_plans(program: &Program) -> bool {
    program.commands().flatten().any(has_a_plan)
}

impl<'a> Inspector<'a> {
    /// A guest's `session` is inside a transaction, which is never committed.
    pub fn new(
        program: &'a Program,
        mut session: Connection,
        is_guest: bool,
        limit: Duration,
    ) -> Result<Self> {
        let (first, set) = if is_guest { ("SET TRANSACTION READ ONLY;", "SET LOCAL") } else { ("", "SET") };
        let timeout = format!("statement_timeout = {}", limit.as_millis().clamp(1, i32::MAX as u128));
        let settings = ALIKE_IN_PRINT
            .iter()
            .copied()
            .chain([timeout.as_str()])
            .map(|setting| format!("{set} {setting};"));
        session.query(&format!("{first}{}", String::from_iter(settings)))?;
        let volatile = statement::volatile_functions(&mut session)?;
        Ok(Inspector {
            program,
            session,
            is_guest,
            in_transaction: is_guest,
            volatile,
            doubted: Vec::new(),
            found: BTreeMap::new(),
        })
    }

    /// Also returns the first trouble that kept a statement from being inspected.
    pub fn inspect(mut self, seed: u64, repeats: bool) -> (Vec<StatementRecord>, Option<anyhow::Error>) {
        let (mut trouble, mut first) = (None, 0);
        for (script, commands) in self.program.commands().enumerate() {
            let last = commands.iter().rposition(has_a_plan).map(|last| first + last);
            first += commands.len();
            if let Some(last) = last.filter(|_| self.program.is_drawn(script)) {
                let outcome = self.go_through(script, last, seed, repeats, &mut trouble);
                trouble = trouble.or(outcome.err());
            }
            if self.in_transaction && !self.is_guest {
                self.in_transaction = self.session.query("ROLLBACK").is_err();
            }
        }
        // A pooler can then use the server's connection again.
        let _ = self.is_guest.then(|| self.session.query("ROLLBACK"));
        (self.found.into_values().map(|(record, _)| record).collect(), trouble)
    }

    /// `last` is the script's last command that has a plan.
    fn go_through(
        &mut self,
        script: usize,
        last: usize,
        seed: u64,
        repeats: bool,
        trouble: &mut Option<anyhow::Error>,
    ) -> Result<()> {
        let (mut walk, began, mut is_whole) = (Walk::new(self.program, seed)?, Instant::now(), true);
        for _ in 0..MOST_OPERATIONS {
            walk.begin(script);
            while let Some(Drawn { command, text, parameters, values, is_captured }) =
                walk.next_statement()?
            {
                let (request, place) = (Request { text, parameters }, self.program.place_of(command));
                if statement::can_have_a_plan(&request.text) && !self.found.contains_key(&command) {
                    let explained = self.explain(command, &request).context(place.clone());
                    *trouble = trouble.take().or(explained.err());
                }
                let is_compared = self.found.get(&command).is_some_and(|(_, is_compared)| *is_compared);
                // Others are run only for the sake of what follows them.
                let is_needed = match self.is_guest {
                    true => is_captured || statement::begins_with(&request.text, &["set"]),
                    false => command < last || statement::begins_with(&request.text, &TRANSACTION_CONTROL),
                };
                match is_compared || is_needed {
                    true => self.run(command, values, &request, &mut walk).context(place)?,
                    false => is_whole = false,
                }
            }
            if !repeats || !is_whole || began.elapsed() > QUICK {
                break;
            }
        }
        Ok(())
    }

    fn explain(&mut self, command: usize, request: &Request) -> Result<()> {
        let is_prepared = self.program.protocol() == Protocol::Prepared && !request.parameters.is_empty();
        let explained = self.guarded(|session| request.explain(session, is_prepared));
        if is_prepared {
            // It fails only if preparing did.
            let _ = self.guarded(statement::deallocate);
        }
        if let Some(explained) = explained? {
            let only_reads = statement::is_a_query(&request.text) && !explained.shape.changes_or_locks_rows();
            let is_compared = only_reads && !request.is_volatile(&explained, &self.volatile);
            let choice = request.choice(&explained);
            let inputs = if self.doubted.contains(&command) {
                self.guarded(|session| explained.sum_inputs(session))?
            } else {
                BTreeMap::new()
            };
            let record =
                StatementRecord { command, plan: explained.shape, results: BTreeMap::new(), choice, inputs };
            self.found.insert(command, (record, is_compared));
        }
        Ok(())
    }

    fn run(&mut self, command: usize, values: u64, request: &Request, walk: &mut Walk) -> Result<()> {
        let (mut captured, mut in_transaction, is_guest) = (Ok(()), self.in_transaction, self.is_guest);
        let mut run = |session: &mut Connection| {
            request.run(session, !is_guest, |frame| {
                in_transaction = if frame.tag == tag::READY { frame.body != b"I" } else { in_transaction };
                if captured.is_ok() {
                    captured = walk.take(frame);
                }
            })
        };
        let checksum = if is_guest { self.guarded(run) } else { run(&mut self.session) };
        self.in_transaction = in_transaction;
        let checksum = checksum?;
        if let Some((record, true)) = self.found.get_mut(&command) {
            record.results.entry(values).or_insert(checksum);
        }
        captured
    }

    /// So that an error does not spoil the transaction.
    fn guarded<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, wire::Error>,
    ) -> Result<T, wire::Error> {
        if !self.in_transaction {
            return work(&mut self.session);
        }
        self.session.query("SAVEPOINT pgversus")?;
        let outcome = work(&mut self.session);
        let undo = if outcome.is_ok() { "" } else { "ROLLBACK TO pgversus; " };
        let released = self.session.query(&format!("{undo}RELEASE pgversus"));
        outcome.and_then(|value| released.map(|_| value))
    }
}
