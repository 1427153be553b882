//! Goes through a workload's scripts on one connection, and notes each statement's plan and result.

use super::case::PreparedCase;
use crate::driver::{Drawn, Program, Walk};
use crate::experiment::Protocol;
use crate::observe::checksum::hash_of;
use crate::observe::execution::Source;
use crate::observe::row_sample::RowSample;
use crate::observe::statement::{self, Explained, Request, RowCount, Volatile, Volatility};
use crate::observe::{row_security, ties};
use crate::script::{Action, Command, words_of};
use crate::store::{Execution, StatementRecord};
use crate::wire::{self, Connection, tag};
use crate::{password, words};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A script is gone through several times, for its branches and for more results, while that is quick.
const MOST_OPERATIONS: usize = 8;
const QUICK: Duration = Duration::from_millis(200);
/// It goes on for this long while a statement has found no rows, since only some draws may have any.
const MOST_OPERATIONS_FOR_ROWS: usize = 300;
const LONGEST_FOR_ROWS: Duration = Duration::from_secs(3);
/// A rewrite may be wrong for only a few values, so it is tried on many.
const LONGEST_FOR_A_REWRITE: Duration = Duration::from_secs(10);
/// After this many for each different draw so far, there is hardly one that has not come.
const OPERATIONS_PER_DRAW: usize = 20;
/// So that equal values print alike. Floats had that many digits before 12, also inside an array or a text.
const ALIKE_IN_PRINT: [&str; 4] =
    ["extra_float_digits = 0", "DateStyle = ISO", "IntervalStyle = postgres", "bytea_output = hex"];
const TRANSACTION_CONTROL: [&str; 6] = ["begin", "start", "commit", "end", "rollback", "abort"];

/// A statement's variables, and their values.
type Arguments = [(String, Option<String>)];

/// What a look at a case does beyond plans and results.
#[derive(Default)]
pub struct Extras {
    /// Each statement is also run under EXPLAIN.
    pub executes: bool,
    /// The commands and values whose rows are to be sampled.
    pub samples: BTreeSet<(usize, u64)>,
    /// The commands whose tables are to be summed.
    pub inputs: BTreeSet<usize>,
    /// The commands and values that are to be run with their ties broken.
    pub draws: BTreeSet<(usize, u64)>,
}

#[derive(Default)]
pub struct Inspection {
    pub statements: Vec<StatementRecord>,
    /// The tables whose row security did not apply.
    pub bypassed: BTreeSet<String>,
    /// By command and values.
    pub samples: BTreeMap<(usize, u64), RowSample>,
    /// The first that kept a statement from being inspected.
    pub trouble: Option<anyhow::Error>,
}

pub struct Inspector<'a> {
    case: &'a PreparedCase<'a>,
    program: &'a Arc<Program>,
    session: Connection,
    /// For whole tables, which the workload's role may not see.
    admin: Option<Connection>,
    /// The data is not ours to throw away. All happens in one read-only transaction.
    is_existing: bool,
    in_transaction: bool,
    has_row_security: bool,
    /// No other script's results would depend on how often this one has written.
    may_write: bool,
    /// The statements meet the rows that they meet in a round, and so finding none means something.
    counts_rows: bool,
    volatile: Volatile,
    extras: &'a Extras,
    /// For each command, the one by which it is known on every side.
    originals: Vec<Option<usize>>,
    /// On some side.
    is_rewritten: bool,
    /// By command.
    found: BTreeMap<usize, InspectedStatement>,
    /// For the statement that is about to run.
    sample: Option<((usize, u64), RowSample)>,
    inspection: Inspection,
}

struct InspectedStatement {
    record: StatementRecord,
    explained: Explained,
    volatility: Volatility,
    is_compared: bool,
    values: BTreeSet<u64>,
}

/// Beside those with a plan, these are procedures and commands of several statements.
fn reaches_tables(sql: &str) -> bool {
    statement::can_have_a_plan(sql)
        || statement::begins_with(sql, &["call", "do"])
        || (statement::begins_with(sql, &["begin", "start", "set"])
            && words_of(sql).any(|word| statement::can_have_a_plan(&word)))
}

/// A statement without a plan has nothing to show but the row security that it meets.
fn is_inspected(command: &Command, has_row_security: bool) -> bool {
    let test = if has_row_security { reaches_tables } else { statement::can_have_a_plan };
    matches!(&command.action, Action::Sql(sql) if test(sql.text()))
}

/// Any value may be the password that the statement speaks of.
fn shown(request: &Request, arguments: Vec<(String, Option<String>)>) -> Vec<(String, String)> {
    let has_a_secret = words_of(&request.text).any(|word| password::is_a_secrets_name(&word));
    let show = |(name, value): (String, Option<String>)| {
        let value =
            value.map_or("NULL".to_owned(), |value| words::printable(&password::hide_value(&name, &value)));
        (
            name,
            if has_a_secret {
                password::HIDDEN.to_owned()
            } else {
                console::truncate_str(&value, 200, "...").into_owned()
            },
        )
    };
    arguments.into_iter().map(show).collect()
}

pub fn has_work(program: &Program) -> bool {
    program.commands().flatten().any(|command| is_inspected(command, true))
}

impl<'a> Inspector<'a> {
    /// An existing server's `session` is inside a transaction, which is never committed.
    pub fn new(
        case: &'a PreparedCase<'a>,
        side: usize,
        (mut session, admin): (Connection, Option<Connection>),
        limit: Duration,
        extras: &'a Extras,
    ) -> Result<Self> {
        let (is_existing, workload) = (case.sides[side].managed().is_none(), case.workload);
        let (first, set) =
            if is_existing { ("SET TRANSACTION READ ONLY;", "SET LOCAL") } else { ("", "SET") };
        let timeout = format!("statement_timeout = {}", limit.as_millis().clamp(1, i32::MAX as u128));
        let settings = ALIKE_IN_PRINT
            .iter()
            .copied()
            .chain([timeout.as_str()])
            .map(|setting| format!("{set} {setting};"));
        let (settings, mut admin) = (format!("{first}{}", String::from_iter(settings)), admin);
        admin.iter_mut().chain([&mut session]).try_for_each(|session| session.query(&settings).map(drop))?;
        let may_write = !is_existing && workload.drawn_scripts().count() == 1;
        Ok(Inspector {
            case,
            program: &case.programs[side],
            volatile: statement::volatile_functions(&mut session)?,
            has_row_security: row_security::is_in_doubt(
                &mut session,
                case.sides[side].version(),
                case.experiment.role.is_some(),
            )?,
            session,
            admin,
            is_existing,
            in_transaction: is_existing,
            may_write,
            counts_rows: !workload.in_sequence && (may_write || workload.only_queries()),
            extras,
            originals: workload.originals_on(&case.experiment.sides[side]),
            is_rewritten: case.experiment.sides.iter().any(|side| workload.is_rewritten_on(side)),
            found: BTreeMap::new(),
            sample: None,
            inspection: Inspection::default(),
        })
    }

    pub fn inspect(mut self, seed: u64) -> Inspection {
        let mut first = 0;
        for (script, commands) in self.program.commands().enumerate() {
            let last = commands
                .iter()
                .rposition(|it| is_inspected(it, self.has_row_security))
                .map(|last| first + last);
            first += commands.len();
            if let Some(last) = last.filter(|_| self.program.is_drawn(script)) {
                let outcome = self.go_through(script, last, seed);
                self.note(outcome);
            }
            if self.in_transaction && !self.is_existing {
                self.in_transaction = self.session.query("ROLLBACK").is_err();
            }
        }
        // A pooler can then use the server's connection again.
        let _ = self.is_existing.then(|| self.session.query("ROLLBACK"));
        Inspection {
            statements: self.found.into_values().map(|found| found.record).collect(),
            ..self.inspection
        }
    }

    fn note(&mut self, outcome: Result<()>) {
        self.inspection.trouble = self.inspection.trouble.take().or(outcome.err());
    }

    /// `last` is the script's last command that is inspected.
    fn go_through(&mut self, script: usize, last: usize, seed: u64) -> Result<()> {
        let (mut walk, began, mut draws) = (Walk::new(self.program, seed)?, Instant::now(), BTreeSet::new());
        for done in 1..=MOST_OPERATIONS_FOR_ROWS {
            walk.begin(script);
            let (mut draw, mut is_whole, mut needs_all, mut lacks_rows) = (0, true, true, false);
            while let Some(drawn) = walk.next_statement()? {
                let command = drawn.command;
                draw = hash_of((draw, drawn.values));
                let (is_needed, has_run) = self
                    .take(drawn, last, done <= MOST_OPERATIONS, &mut walk)
                    .with_context(|| self.program.place_of(command))?;
                (needs_all, is_whole) = (needs_all && is_needed, is_whole && has_run);
                lacks_rows |= self.found.get(&command).is_some_and(|found| found.record.rows == Some(0));
            }
            draws.insert(draw);
            let has_compared = self.found.values().any(|found| found.is_compared);
            let may_have_more = done < draws.len() * OPERATIONS_PER_DRAW;
            let wants_results = match self.is_rewritten {
                true => has_compared && may_have_more && began.elapsed() <= LONGEST_FOR_A_REWRITE,
                false => needs_all && done < MOST_OPERATIONS && began.elapsed() <= QUICK,
            };
            let wants_rows = lacks_rows && may_have_more && began.elapsed() <= LONGEST_FOR_ROWS;
            if self.case.experiment.method.for_search {
                break;
            }
            if self.case.needs.ends_by_itself || !is_whole || !(wants_results || wants_rows) {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the statement is needed for a comparison, and whether it has run.
    fn take(&mut self, drawn: Drawn, last: usize, is_watched: bool, walk: &mut Walk) -> Result<(bool, bool)> {
        let Drawn { command, text, parameters, values, draws, arguments, is_captured } = drawn;
        let (request, values) =
            (Request { text, parameters }, if self.is_rewritten { draws } else { values });
        let is_known = |found: &InspectedStatement| found.is_compared && found.values.contains(&values);
        if self.is_rewritten
            && self.case.only_reads()
            && !is_captured
            && self.found.get(&command).is_some_and(is_known)
        {
            return Ok((true, true));
        }
        let is_watched = is_watched && self.has_row_security && reaches_tables(&request.text);
        // So that its locks can still be seen afterwards.
        let is_wrapped =
            is_watched && !self.in_transaction && !statement::begins_with(&request.text, &["begin", "start"]);
        if is_wrapped {
            self.in_transaction = self.session.query("BEGIN").map(|_| true)?;
        }
        if statement::can_have_a_plan(&request.text) && !self.found.contains_key(&command) {
            let explained =
                self.explain(command, &request, &arguments).context(self.program.place_of(command));
            self.note(explained);
        }
        let found = self.found.get(&command);
        // Others are run for the sake of what follows them.
        let is_needed = found.is_some_and(|found| found.is_compared)
            || is_captured
            || match self.is_existing {
                true => statement::begins_with(&request.text, &["set"]),
                false => command < last || statement::begins_with(&request.text, &TRANSACTION_CONTROL),
            };
        // Or to see which rows and tables they reach, though a job takes too long to run it just for its rows.
        let is_worth_it = is_watched || (found.is_some() && !self.case.needs.ends_by_itself);
        // A search wants only the plans.
        let is_spared = self.case.experiment.method.for_search && command == last && !is_captured;
        let has_run = !is_spared && (is_needed || (self.may_write && is_worth_it));
        let key =
            found.map(|found| (found.record.command, values)).filter(|key| self.extras.samples.contains(key));
        if let Some(key) = key.filter(|key| !self.inspection.samples.contains_key(key)) {
            self.sample = Some((key, RowSample::for_parameters(shown(&request, arguments))));
        }
        let mut outcome = if has_run { self.run(command, values, &request, walk) } else { Ok(()) };
        if is_wrapped && outcome.is_err() && !self.found.contains_key(&command) {
            // A procedure that commits cannot be inside a transaction.
            self.in_transaction = self.session.query("ROLLBACK").map(|_| false)?;
            outcome = self.run(command, values, &request, walk);
        }
        outcome?;
        if is_watched {
            let is_unseen = !self.in_transaction || !(has_run || self.found.contains_key(&command));
            let text = is_unseen.then_some(request.text.as_str());
            let tables = self.guarded(|session| row_security::bypassed(session, text))?;
            self.inspection.bypassed.extend(tables);
        }
        if is_wrapped && self.in_transaction {
            self.in_transaction = self.session.query("COMMIT").map(|_| false)?;
        }
        Ok((is_needed, has_run))
    }

    fn explain(&mut self, command: usize, request: &Request, arguments: &Arguments) -> Result<()> {
        let Some(original) = self.originals.get(command).copied().flatten() else { return Ok(()) };
        let explained =
            self.explaining(request, |session, is_prepared| request.explain(session, is_prepared));
        let Some(explained) = explained? else { return Ok(()) };
        let only_reads = statement::is_a_query(&request.text) && !explained.shape.changes_or_locks_rows();
        let volatility = request.volatility(&explained, &self.volatile);
        let is_steady =
            volatility == Volatility::None || (volatility == Volatility::Declared && self.case.only_reads());
        let tables =
            if self.extras.inputs.contains(&original) { explained.tables() } else { BTreeSet::new() };
        let inputs =
            match (self.guarded(|session| statement::sum_tables(session, tables.clone())), &mut self.admin) {
                (Err(_), Some(admin)) => statement::sum_tables(admin, tables)?,
                (sums, _) => sums?,
            };
        let (plan, choice) = (explained.shape.clone(), request.choice(&explained));
        let is_compared = only_reads && is_steady;
        let execution = self.execution(
            command,
            request,
            arguments,
            self.extras.executes && (is_compared || self.may_write),
        );
        let record = StatementRecord {
            command: original,
            plan,
            execution,
            choice,
            inputs,
            ..StatementRecord::default()
        };
        self.found.insert(
            command,
            InspectedStatement { record, explained, volatility, is_compared, values: BTreeSet::new() },
        );
        Ok(())
    }

    /// What `work` does is undone. It is told whether the statement is to be prepared.
    fn explaining<T>(
        &mut self,
        request: &Request,
        work: impl FnOnce(&mut Connection, bool) -> Result<T, wire::Error>,
    ) -> Result<T, wire::Error> {
        let is_prepared = self.program.protocol() == Protocol::Prepared && !request.parameters.is_empty();
        let (begin, undo) = match self.in_transaction {
            true => ("SAVEPOINT pgversus", "ROLLBACK TO pgversus; RELEASE pgversus"),
            false => ("BEGIN", "ROLLBACK"),
        };
        self.session.query(begin)?;
        let outcome = work(&mut self.session, is_prepared);
        let undone = self.session.query(undo);
        if is_prepared {
            // It fails only if preparing did.
            let _ = self.guarded(statement::deallocate);
        }
        outcome.and_then(|value| undone.map(|_| value))
    }

    /// A statement that may not be run, or that times out, is only planned.
    fn execution(
        &mut self,
        command: usize,
        request: &Request,
        arguments: &Arguments,
        may_run: bool,
    ) -> Option<Execution> {
        let program = self.program;
        let Action::Sql(sql) = &program.commands().flatten().nth(command)?.action else { return None };
        let mut explain = |is_run| {
            let explained = self.explaining(request, |session, is_prepared| {
                request.execution(session, &Source { text: sql.text(), arguments }, is_prepared, is_run)
            });
            explained.ok().flatten()
        };
        match may_run.then(|| explain(true)).flatten() {
            // The first run on a new server fills its caches.
            Some(first) if first.ms() < Some(QUICK.as_secs_f64() * 1e3) => explain(true).or(Some(first)),
            first => first.or_else(|| explain(false)),
        }
    }

    fn run(&mut self, command: usize, values: u64, request: &Request, walk: &mut Walk) -> Result<()> {
        let (mut captured, mut in_transaction, is_existing) = (Ok(()), self.in_transaction, self.is_existing);
        let mut count =
            self.found.get(&command).map(|it| RowCount::new(request, &it.explained)).unwrap_or_default();
        let mut sample = self.sample.take();
        let mut run = |session: &mut Connection| {
            request.run(session, !is_existing, |frame| {
                in_transaction = if frame.tag == tag::READY { frame.body != b"I" } else { in_transaction };
                count.take(frame);
                sample.iter_mut().for_each(|(_, sample)| sample.take(frame));
                if captured.is_ok() {
                    captured = walk.take(frame);
                }
            })
        };
        let checksum = if is_existing { self.guarded(run) } else { run(&mut self.session) };
        self.in_transaction = in_transaction;
        let checksum = checksum?;
        self.inspection.samples.extend(sample);
        let Some(mut found) = self.found.remove(&command) else { return captured };
        let (is_new, record) = (found.values.insert(values), &mut found.record);
        if self.counts_rows {
            (record.rows, record.draws) = (Some(record.rows.unwrap_or(0) + count.rows), found.values.len());
        }
        if found.is_compared {
            let first = *record.results.entry(values).or_insert(checksum);
            if found.volatility == Volatility::Declared && !first.matches(&checksum) {
                found.is_compared = false;
                record.results.clear();
            } else if is_new && self.extras.draws.contains(&(record.command, values)) {
                let run = |text| {
                    let request = Request { text, parameters: request.parameters.clone() };
                    self.guarded(|session| request.run(session, false, |_| {}))
                };
                let answers = ties::break_both_ways(request, &found.explained, run);
                record.without_ties.extend(answers.map(|answers| (values, answers)));
            }
        }
        self.found.insert(command, found);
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
