//! One client: its variables, and its place in a script. It touches no socket; each call runs as far
//! as it can and says what it is waiting for.

use super::capture::Captured;
use super::request::Encoder;
use super::{Fault, Program};
use crate::experiment::Protocol;
use crate::host::clock::{SideClock, SideTime};
use crate::host::supervisor;
use crate::script::{Action, Command, Expr, Random, Scope, Shell, Sql, Value, Variables, write_digits};
use crate::store::CommandTally;
use crate::wire::{self, Conflict, Connection, Frame, ServerError, tag};
use anyhow::Result;
use postgres_protocol::message::frontend;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

pub enum NextStep {
    /// There is a request in the connection's buffer.
    Send,
    KeepWaiting,
    Sleep(Duration),
    Succeeded,
    /// It lost a race, and was rolled back.
    Lost(Conflict, Box<ServerError>),
}

/// What a thread's clients share.
pub struct Workspace {
    encoder: Encoder,
    /// For the commands of all scripts. Empty unless they are timed.
    pub commands: Vec<CommandTally>,
}

impl Workspace {
    pub fn new(program: &Program) -> Self {
        let timed = if program.driving.per_command { program.statement_count() } else { 0 };
        Workspace { encoder: Encoder::default(), commands: vec![CommandTally::default(); timed] }
    }
}

/// What a client needs in order to move.
pub struct Surroundings<'a> {
    pub program: &'a Program,
    pub connection: &'a mut Connection,
    pub clock: &'a SideClock,
    pub workspace: &'a mut Workspace,
}

pub struct ScriptClient {
    variables: Variables,
    random: Random,
    /// As it was when the operation began, so that a retry draws the same values.
    random_at_start: Random,
    pub script: usize,
    /// The command that is running, or ran last.
    current: usize,
    next: usize,
    /// When the running command began, if commands are timed.
    command_began: Option<SideTime>,
    /// ReadyForQuery messages still to come.
    awaited: usize,
    in_pipeline: bool,
    in_transaction: bool,
    conflict: Option<(Conflict, Box<ServerError>)>,
    prepared: Vec<bool>,
    /// Statements sent for preparing, with a None for each Sync: after an error, the server skips
    /// those up to the next one.
    preparing: VecDeque<Option<usize>>,
    captured: Captured,
}

impl ScriptClient {
    pub fn new(variables: Variables, random: Random, program: &Program) -> Self {
        ScriptClient {
            variables,
            random_at_start: random.clone(),
            random,
            script: 0,
            current: 0,
            next: 0,
            command_began: None,
            awaited: 0,
            in_pipeline: false,
            in_transaction: false,
            conflict: None,
            prepared: vec![false; program.statement_count()],
            preparing: VecDeque::new(),
            captured: Captured::default(),
        }
    }

    /// Makes `script` the next operation. [`Self::run_commands`] starts it.
    pub fn choose(&mut self, script: usize) {
        (self.script, self.current, self.next) = (script, 0, 0);
        self.random_at_start = self.random.clone();
    }

    /// Goes back to the start of the script. As in pgbench, the variables keep their values.
    pub fn rewind(&mut self) {
        self.next = 0;
        self.random = self.random_at_start.clone();
    }

    pub fn forget_prepared_statements(&mut self) {
        self.prepared.fill(false);
    }

    /// Whether the server may be running something for it, or holding locks.
    pub fn is_engaged(&self) -> bool {
        self.awaited > 0 || self.in_transaction || self.in_pipeline
    }

    /// The current command's place among those of all scripts.
    pub fn command_number(&self, program: &Program) -> usize {
        program.scripts[self.script].first_statement + self.current
    }

    pub fn command<'a>(&self, program: &'a Program) -> &'a Command {
        &self.commands(program)[self.current]
    }

    fn commands<'a>(&self, program: &'a Program) -> &'a [Command] {
        &program.scripts[self.script].script.commands
    }

    /// Goes on after bytes have come. A client that awaits nothing stays as it is.
    pub fn take_replies(&mut self, around: &mut Surroundings) -> Result<NextStep, Fault> {
        let was_waiting = self.awaited > 0 && !self.in_pipeline;
        self.read_replies(around)?;
        if !was_waiting || self.awaited > 0 {
            return Ok(NextStep::KeepWaiting);
        }
        if self.conflict.is_some() && self.in_transaction {
            frontend::query("ROLLBACK", &mut around.connection.outgoing)?;
            self.awaited += 1;
            return Ok(NextStep::Send);
        }
        let Some((conflict, error)) = self.conflict.take() else {
            return self.run_commands(around);
        };
        self.command_began = None;
        Ok(NextStep::Lost(conflict, error))
    }

    pub fn run_commands(&mut self, around: &mut Surroundings) -> Result<NextStep, Fault> {
        let program = around.program;
        loop {
            if program.driving.per_command {
                self.time_command(around);
            }
            let Some(command) = self.commands(program).get(self.next) else { break };
            self.current = self.next;
            self.next += 1;
            match &command.action {
                Action::Sql(sql) => {
                    self.queue(sql, around)?;
                    if !self.in_pipeline {
                        return Ok(NextStep::Send);
                    }
                }
                Action::Set(..)
                | Action::SetDigits(..)
                | Action::Draw(_)
                | Action::If { .. }
                | Action::Elif { .. }
                | Action::Else { .. }
                | Action::EndIf => self.compute(&command.action, program, false)?,
                Action::Sleep(sleep) => {
                    return Ok(NextStep::Sleep(sleep.duration(&program.names, &self.variables)?));
                }
                Action::Shell(shell) => self.run_shell(shell, program)?,
                Action::StartPipeline if program.protocol == Protocol::Simple => {
                    return Err(script_fault("a pipeline needs -M extended or -M prepared"));
                }
                Action::StartPipeline if self.in_pipeline => {
                    return Err(script_fault("a pipeline is already open"));
                }
                Action::StartPipeline => self.in_pipeline = true,
                Action::SyncPipeline | Action::EndPipeline if !self.in_pipeline => {
                    return Err(script_fault("no pipeline is open"));
                }
                Action::SyncPipeline => self.queue_sync(around.connection),
                Action::EndPipeline => {
                    self.in_pipeline = false;
                    self.queue_sync(around.connection);
                    return Ok(NextStep::Send);
                }
            }
        }
        self.command_began = None;
        match (self.in_pipeline, self.in_transaction) {
            (true, _) => Err(script_fault("the script ends inside a pipeline\nhint: add \\endpipeline")),
            (_, true) => {
                Err(script_fault("the script ends inside a transaction\nhint: add COMMIT or ROLLBACK"))
            }
            _ => Ok(NextStep::Succeeded),
        }
    }

    /// Does what a command does to the variables and the place in the script.
    fn compute(&mut self, action: &Action, program: &Program, is_a_walk: bool) -> Result<(), Fault> {
        match action {
            Action::Set(slot, expression) => {
                let value = self.evaluate(expression, program)?;
                self.variables.set(*slot, value);
            }
            Action::Draw(draw) => draw.apply(&mut self.variables, &mut self.random, is_a_walk)?,
            Action::SetDigits(slot, groups) => {
                write_digits(*groups, &mut self.random, self.variables.new_text(*slot, true))
            }
            Action::If { .. } => self.enter_first_true_branch(program)?,
            // Reached in sequence, these end the branch that was taken.
            Action::Elif { end, .. } | Action::Else { end } => self.next = *end,
            _ => {}
        }
        Ok(())
    }

    /// For a [`super::Walk`]: goes on to the next SQL command, and does not send it.
    pub fn skip_to_sql<'a>(&mut self, program: &'a Program) -> Result<Option<&'a Sql>, Fault> {
        while let Some(command) = self.commands(program).get(self.next) {
            (self.current, self.next) = (self.next, self.next + 1);
            if let Action::Sql(sql) = &command.action {
                self.captured.begin();
                return Ok(Some(sql));
            }
            self.compute(&command.action, program, true)?;
        }
        Ok(None)
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Takes a message for the current command's `\gset` or `\aset`, if it has one.
    pub fn capture(&mut self, frame: Frame, program: &Program) -> Result<(), Fault> {
        match &self.command(program).action {
            Action::Sql(sql) => sql.capture().map_or(Ok(()), |capture| {
                self.captured.take(frame, capture, &program.names, &mut self.variables)
            }),
            _ => Ok(()),
        }
    }

    /// Ends the timing of one command, and begins that of the next.
    fn time_command(&mut self, around: &mut Surroundings) {
        let now = around.clock.now();
        if let Some(began) = self.command_began.replace(now) {
            let tally = &mut around.workspace.commands[self.command_number(around.program)];
            tally.runs += 1;
            tally.seconds += (now - began).as_secs_f64();
        }
    }

    fn enter_first_true_branch(&mut self, program: &Program) -> Result<(), Fault> {
        while let Action::If { condition, otherwise } | Action::Elif { condition, otherwise, .. } =
            &self.commands(program)[self.current].action
            && !self.evaluate(condition, program)?.is_true()
        {
            self.current = *otherwise;
        }
        self.next = self.current + 1;
        Ok(())
    }

    fn evaluate(&mut self, expression: &Expr, program: &Program) -> Result<Value, Fault> {
        let (script, command) = (self.script, self.current + 1);
        let mut debug = |value: Value| {
            let shown = match value {
                Value::Null => "null".to_owned(),
                _ => format!("{} {value}", value.type_name()),
            };
            crate::progress::note(&format!("debug(script={script},command={command}): {shown}"));
        };
        Ok(expression.evaluate(&mut Scope {
            names: &program.names,
            variables: &mut self.variables,
            random: &mut self.random,
            debug: &mut debug,
        })?)
    }

    /// Blocks the thread, as in pgbench.
    fn run_shell(&mut self, shell: &Shell, program: &Program) -> Result<(), Fault> {
        let line = shell.command_line(&program.names, &self.variables)?;
        let ended = supervisor::run_for_script(OsStr::from_bytes(&line), shell.target().is_some())
            .map_err(std::io::Error::other)?;
        let Some(slot) = shell.target() else {
            return match ended.status().filter(|status| !status.success()) {
                None => Ok(()),
                Some(status) => Err(Fault::Script(format!("the command failed ({status})"))),
            };
        };
        let number: i64 = (ended.output.lines().next().and_then(|line| line.trim().parse().ok()))
            .ok_or_else(|| script_fault("the command's first line of output is not an integer"))?;
        self.variables.set(slot, Value::Int((number as i32).into()));
        Ok(())
    }

    fn queue(&mut self, sql: &Sql, around: &mut Surroundings) -> Result<(), Fault> {
        if sql.capture().is_some() && self.in_pipeline {
            return Err(script_fault("\\gset and \\aset cannot be used inside a pipeline"));
        }
        self.captured.begin();
        let (program, encoder) = (around.program, &mut around.workspace.encoder);
        let out = &mut around.connection.outgoing;
        match program.protocol {
            Protocol::Simple => {
                self.awaited += 1;
                let preamble = if self.in_transaction { "" } else { &program.preamble };
                return Ok(encoder.simple(preamble, sql, &self.variables, out)?);
            }
            Protocol::Extended => encoder.extended(sql, None, true, &self.variables, out)?,
            Protocol::Prepared => {
                let number = self.command_number(program);
                let parse = !self.prepared[number];
                self.preparing.extend(parse.then_some(Some(number)));
                encoder.extended(sql, Some(number), parse, &self.variables, out)?;
            }
        }
        if !self.in_pipeline {
            self.queue_sync(around.connection);
        }
        Ok(())
    }

    fn queue_sync(&mut self, connection: &mut Connection) {
        frontend::sync(&mut connection.outgoing);
        self.preparing.push_back(None);
        self.awaited += 1;
    }

    fn read_replies(&mut self, around: &mut Surroundings) -> Result<(), Fault> {
        let capture = match &self.command(around.program).action {
            Action::Sql(sql) if self.awaited > 0 => sql.capture(),
            _ => None,
        };
        while let Some(frame) = around.connection.next_frame()? {
            match frame.tag {
                tag::READY => {
                    self.awaited = self.awaited.saturating_sub(1);
                    self.in_transaction = frame.body != b"I";
                    while let Some(Some(_skipped)) = self.preparing.pop_front() {}
                }
                tag::PARSE_COMPLETE => {
                    if let Some(&Some(number)) = self.preparing.front() {
                        self.preparing.pop_front();
                        self.prepared[number] = true;
                    }
                }
                tag::ERROR => {
                    let error = ServerError::parse(frame.body);
                    let violation = (around.program.tolerates_violations && error.violates_a_constraint())
                        .then_some(Conflict::Violation);
                    match error.conflict().or(violation) {
                        Some(conflict) => self.conflict = Some((conflict, error)),
                        None if self.conflict.is_some() && error.is_in_failed_transaction() => {}
                        None => return Err(wire::Error::from(error).into()),
                    }
                }
                tag::COPY_IN | tag::COPY_OUT => {
                    return Err(script_fault("a script cannot COPY to or from the client"));
                }
                _ => {}
            }
            if let (Some(capture), None) = (capture, &self.conflict) {
                self.captured.take(frame, capture, &around.program.names, &mut self.variables)?;
            }
        }
        Ok(())
    }
}

fn script_fault(message: &str) -> Fault {
    Fault::Script(message.to_owned())
}
