//! One client: a connection, its variables, and its place in a script. It never blocks on the
//! socket; each call runs as far as it can and says what it is waiting for.

use super::capture::Captured;
use super::request::Encoder;
use super::{Abort, Fault, Program};
use crate::experiment::Protocol;
use crate::script::{Action, Command, Expr, Random, Scope, Shell, Sql, Value, Variables};
use crate::wire::{self, Connection, Received, ServerError, tag};
use postgres_protocol::message::frontend;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::time::Duration;

pub enum Step {
    AwaitServer,
    Sleep(Duration),
    Succeeded,
    /// It met a serialization failure or a deadlock, and was rolled back.
    Failed,
}

pub struct Client {
    pub connection: Connection,
    variables: Variables,
    random: Random,
    script: usize,
    /// The command that is running, or ran last.
    current: usize,
    next: usize,
    /// ReadyForQuery messages still to come.
    awaited: usize,
    in_pipeline: bool,
    in_transaction: bool,
    conflicted: bool,
    prepared: Vec<bool>,
    /// Statements sent for preparing, with a None for each Sync: after an error, the server skips
    /// those up to the next one.
    preparing: VecDeque<Option<usize>>,
    captured: Captured,
}

impl Client {
    pub fn new(connection: Connection, variables: Variables, random: Random, program: &Program) -> Self {
        Client {
            connection,
            variables,
            random,
            script: 0,
            current: 0,
            next: 0,
            awaited: 0,
            in_pipeline: false,
            in_transaction: false,
            conflicted: false,
            prepared: vec![false; program.statement_count()],
            preparing: VecDeque::new(),
            captured: Captured::default(),
        }
    }

    pub fn begin(&mut self, script: usize, program: &Program, encoder: &mut Encoder) -> Result<Step, Abort> {
        (self.script, self.next, self.conflicted) = (script, 0, false);
        self.resume(program, encoder)
    }

    /// Goes on after a sleep.
    pub fn resume(&mut self, program: &Program, encoder: &mut Encoder) -> Result<Step, Abort> {
        self.run_commands(program, encoder).map_err(|fault| self.abort(fault, program))
    }

    /// Goes on after the socket became ready. A client that awaits nothing stays as it is.
    pub fn exchange(&mut self, program: &Program, encoder: &mut Encoder) -> Result<Step, Abort> {
        let was_waiting = self.awaited > 0 && !self.in_pipeline;
        let step = self.read_responses(program).and_then(|()| match self.conflicted {
            _ if !was_waiting || self.awaited > 0 => Ok(Step::AwaitServer),
            true => self.roll_back(),
            false => self.run_commands(program, encoder),
        });
        step.map_err(|fault| self.abort(fault, program))
    }

    fn abort(&self, fault: Fault, program: &Program) -> Abort {
        let script = &program.scripts[self.script].script;
        Abort { place: format!("{}:{}: ", script.name, script.commands[self.current].line), fault }
    }

    fn commands<'a>(&self, program: &'a Program) -> &'a [Command] {
        &program.scripts[self.script].script.commands
    }

    fn run_commands(&mut self, program: &Program, encoder: &mut Encoder) -> Result<Step, Fault> {
        while let Some(command) = self.commands(program).get(self.next) {
            self.current = self.next;
            self.next += 1;
            match &command.action {
                Action::Sql(sql) => {
                    self.queue(sql, program, encoder)?;
                    if !self.in_pipeline {
                        return self.send();
                    }
                }
                Action::Set(slot, expression) => {
                    let value = self.evaluate(expression, program)?;
                    self.variables.set(*slot, value);
                }
                Action::If { .. } => self.enter_first_true_branch(program)?,
                // Reached in sequence, these end the branch that was taken.
                Action::Elif { end, .. } | Action::Else { end } => self.next = *end,
                Action::EndIf => {}
                Action::Sleep(sleep) => {
                    return Ok(Step::Sleep(sleep.duration(&program.names, &self.variables)?));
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
                Action::SyncPipeline => self.queue_sync(),
                Action::EndPipeline => {
                    self.in_pipeline = false;
                    self.queue_sync();
                    return self.send();
                }
            }
        }
        match (self.in_pipeline, self.in_transaction) {
            (true, _) => Err(script_fault("the script ends inside a pipeline\nhint: add \\endpipeline")),
            (_, true) => {
                Err(script_fault("the script ends inside a transaction\nhint: add COMMIT or ROLLBACK"))
            }
            _ => Ok(Step::Succeeded),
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
        let mut command = std::process::Command::new("/bin/sh");
        command.arg("-c").arg(OsStr::from_bytes(&line)).stdin(Stdio::null()).stderr(Stdio::inherit());
        let Some(slot) = shell.target() else {
            // Our stdout may be carrying JSON.
            let status = command.stdout(std::io::stderr()).status()?;
            return match status.success() {
                true => Ok(()),
                false => Err(Fault::Script(format!("the command failed ({status})"))),
            };
        };
        let output = command.output()?.stdout;
        let output = String::from_utf8_lossy(&output);
        let number: i64 = (output.lines().next().and_then(|line| line.trim().parse().ok()))
            .ok_or_else(|| script_fault("the command's first line of output is not an integer"))?;
        self.variables.set(slot, Value::Int((number as i32).into()));
        Ok(())
    }

    fn queue(&mut self, sql: &Sql, program: &Program, encoder: &mut Encoder) -> Result<(), Fault> {
        if sql.capture().is_some() && self.in_pipeline {
            return Err(script_fault("\\gset and \\aset cannot be used inside a pipeline"));
        }
        self.captured.begin();
        let out = &mut self.connection.outgoing;
        match program.protocol {
            Protocol::Simple => {
                self.awaited += 1;
                return Ok(encoder.simple(sql, &self.variables, out)?);
            }
            Protocol::Extended => encoder.extended(sql, None, true, &self.variables, out)?,
            Protocol::Prepared => {
                let number = program.scripts[self.script].first_statement + self.current;
                let parse = !self.prepared[number];
                self.preparing.extend(parse.then_some(Some(number)));
                encoder.extended(sql, Some(number), parse, &self.variables, out)?;
            }
        }
        if !self.in_pipeline {
            self.queue_sync();
        }
        Ok(())
    }

    fn queue_sync(&mut self) {
        frontend::sync(&mut self.connection.outgoing);
        self.preparing.push_back(None);
        self.awaited += 1;
    }

    fn send(&mut self) -> Result<Step, Fault> {
        if let Err(error) = self.connection.flush() {
            // A server that hung up has usually said why.
            self.connection.receive()?;
            while let Some(frame) = self.connection.next_frame()? {
                if frame.tag == tag::ERROR {
                    return Err(wire::Error::from(ServerError::parse(frame.body)).into());
                }
            }
            return Err(error.into());
        }
        Ok(Step::AwaitServer)
    }

    fn roll_back(&mut self) -> Result<Step, Fault> {
        if !self.in_transaction {
            return Ok(Step::Failed);
        }
        frontend::query("ROLLBACK", &mut self.connection.outgoing)?;
        self.awaited += 1;
        self.send()
    }

    fn read_responses(&mut self, program: &Program) -> Result<(), Fault> {
        let capture = match &self.commands(program)[self.current].action {
            Action::Sql(sql) => sql.capture(),
            _ => None,
        };
        loop {
            let received = self.connection.receive()?;
            while let Some(frame) = self.connection.next_frame()? {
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
                    tag::ERROR => match ServerError::parse(frame.body) {
                        error if error.is_conflict() => self.conflicted = true,
                        error if self.conflicted && error.is_in_failed_transaction() => {}
                        error => return Err(wire::Error::from(error).into()),
                    },
                    tag::COPY_IN | tag::COPY_OUT => {
                        return Err(script_fault("a script cannot COPY to or from the client"));
                    }
                    _ => {}
                }
                if let (Some(capture), false) = (capture, self.conflicted) {
                    self.captured.take(frame, capture, &program.names, &mut self.variables)?;
                }
            }
            if received == Received::All {
                break;
            }
        }
        if !self.in_pipeline {
            self.send()?;
        }
        Ok(())
    }
}

fn script_fault(message: &str) -> Fault {
    Fault::Script(message.to_owned())
}
