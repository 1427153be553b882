//! A workload's scripts, parsed and ready for clients to run.

use crate::bad_input;
use crate::experiment::{Driving, Protocol, ScriptSource, refuse_program};
use crate::script::{Action, Command, Names, Random, Script, Slot, Value, Variables};
use anyhow::Result;

/// Everything besides the scripts that decides what a client sends, and when.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub protocol: Protocol,
    pub scale: u32,
    pub variables: &'a [(String, String)],
    pub allow_shell: bool,
    pub driving: Driving,
    /// Statements to put before the first of every transaction. Only the simple protocol has room for them.
    pub preamble: &'a str,
}

pub struct Program {
    pub(super) names: Names,
    pub(super) scripts: Vec<Weighted>,
    pub(super) protocol: Protocol,
    pub(super) driving: Driving,
    pub(super) preamble: String,
    /// A mix's values may no longer fit the data, and two of sysbench's clients may put back the same row.
    pub(super) tolerates_violations: bool,
    scale: u32,
    defined: Vec<(Slot, String)>,
}

/// One thread's random streams.
pub(super) struct Streams {
    pub choice: Random,
    pub arrivals: Random,
    pub sampling: Random,
}

pub(super) struct Weighted {
    pub script: Script,
    weight: u64,
    /// Prepared statements are numbered across all scripts.
    pub first_statement: usize,
}

impl Program {
    pub fn compile(sources: &[ScriptSource], options: &Options) -> Result<Self> {
        let Options { protocol, scale, variables, allow_shell, driving, preamble } = *options;
        let mut names = Names::new();
        let mut scripts = Vec::new();
        let mut first_statement = 0;
        for source in sources {
            let script = source.parse(&mut names).map_err(|error| bad_input!("{error}"))?;
            if protocol != Protocol::Simple && source.query.is_none() && !source.builtin {
                script.check_parameter_count().map_err(|error| bad_input!("{error}"))?;
            }
            let shell = script.commands.iter().find(|command| matches!(command.action, Action::Shell(_)));
            if let (Some(command), false) = (shell, allow_shell) {
                return Err(refuse_program().context(format!("{}:{}", script.name, command.line)));
            }
            let commands = script.commands.len();
            scripts.push(Weighted { script, weight: source.share().into(), first_statement });
            first_statement += commands;
        }
        let defined = variables.iter().map(|(name, text)| (names.intern(name), text.clone())).collect();
        let tolerates_violations =
            sources.iter().all(|it| it.is_committed() || (it.builtin && it.query.is_none()));
        Ok(Program {
            names,
            scripts,
            protocol,
            driving,
            preamble: preamble.to_owned(),
            tolerates_violations,
            scale,
            defined,
        })
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Each script's commands. Tallies of commands are in this order.
    pub fn commands(&self) -> impl Iterator<Item = &[Command]> {
        self.scripts.iter().map(|weighted| &weighted.script.commands[..])
    }

    pub fn is_drawn(&self, script: usize) -> bool {
        self.scripts[script].weight > 0
    }

    /// "FILE:LINE" of a command, by its place among those of all scripts.
    pub fn place_of(&self, command: usize) -> String {
        let scripts = self.scripts.iter().map(|weighted| &weighted.script);
        let mut places =
            scripts.flat_map(|script| script.commands.iter().map(|command| (&script.name, command.line)));
        places.nth(command).map(|(name, line)| format!("{name}:{line}")).unwrap_or_default()
    }

    pub(super) fn statement_count(&self) -> usize {
        self.scripts.iter().map(|weighted| weighted.script.commands.len()).sum()
    }

    pub(super) fn choose_script(&self, random: &mut Random) -> usize {
        if self.scripts.len() == 1 {
            return 0;
        }
        let total: u64 = self.scripts.iter().map(|script| script.weight).sum();
        let mut draw = random.up_to(total.saturating_sub(1));
        for (index, script) in self.scripts.iter().enumerate() {
            match draw.checked_sub(script.weight) {
                Some(rest) => draw = rest,
                None => return index,
            }
        }
        0
    }

    /// Each client's variables and random stream, then each thread's streams.
    /// They are drawn in pgbench's order, so that one seed gives both tools the same values.
    pub(super) fn deal(
        &self,
        seed: u64,
        clients: usize,
        threads: usize,
    ) -> (Vec<(Variables, Random)>, Vec<Streams>) {
        let mut base = Random::seeded(seed);
        let streams: Vec<Random> = (0..clients).map(|_| Random::seeded(base.next_u64())).collect();
        let mut common = Variables::new(&self.names);
        common.set(Names::SCALE, Value::Int(self.scale.into()));
        common.set(Names::RANDOM_SEED, Value::Int(seed as i64));
        if !self.defined.iter().any(|(slot, _)| *slot == Names::DEFAULT_SEED) {
            common.set(Names::DEFAULT_SEED, Value::Int(base.next_u64() as i64));
        }
        let clients = streams.into_iter().enumerate().map(|(id, stream)| {
            let mut variables = common.clone();
            variables.set(Names::CLIENT_ID, Value::Int(id as i64));
            for (slot, text) in &self.defined {
                variables.set_text(*slot, text.as_bytes());
            }
            (variables, stream)
        });
        let threads = (0..threads).map(|_| {
            let [choice, arrivals, sampling] = [(); 3].map(|()| Random::seeded(base.next_u64()));
            Streams { choice, arrivals, sampling }
        });
        (clients.collect(), threads.collect())
    }
}
