//! A workload's scripts, parsed and ready for clients to run.

use crate::bad_input;
use crate::experiment::{Protocol, Workload};
use crate::script::{Action, Names, Random, Script, Slot, Value, Variables};
use anyhow::Result;

pub struct Program {
    pub(super) names: Names,
    pub(super) scripts: Vec<Weighted>,
    pub(super) protocol: Protocol,
    scale: u32,
    defined: Vec<(Slot, String)>,
}

pub(super) struct Weighted {
    pub script: Script,
    weight: u64,
    /// Prepared statements are numbered across all scripts.
    pub first_statement: usize,
}

impl Program {
    pub fn compile(
        workload: &Workload,
        protocol: Protocol,
        scale: u32,
        variables: &[(String, String)],
        allow_shell: bool,
    ) -> Result<Self> {
        let mut names = Names::new();
        let mut scripts = Vec::new();
        let mut first_statement = 0;
        for source in &workload.scripts {
            let script = Script::parse(&source.name, &source.text, &mut names)
                .map_err(|error| bad_input!("{error}"))?;
            if protocol != Protocol::Simple {
                script.check_parameter_count().map_err(|error| bad_input!("{error}"))?;
            }
            let shell = script.commands.iter().find(|command| matches!(command.action, Action::Shell(_)));
            if let (Some(command), false) = (shell, allow_shell) {
                return Err(bad_input!(
                    "{}:{}: this line would run a program\nhint: pass --allow-shell if you trust the file",
                    script.name,
                    command.line
                ));
            }
            let commands = script.commands.len();
            scripts.push(Weighted { script, weight: source.weight.unwrap_or(1).into(), first_statement });
            first_statement += commands;
        }
        let defined = variables.iter().map(|(name, text)| (names.intern(name), text.clone())).collect();
        Ok(Program { names, scripts, protocol, scale, defined })
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(super) fn statement_count(&self) -> usize {
        self.scripts.iter().map(|weighted| weighted.script.commands.len()).sum()
    }

    pub(super) fn choose_script(&self, random: &mut Random) -> usize {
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

    /// Each client's variables and random stream, then each thread's stream for choosing scripts.
    /// They are drawn in pgbench's order, so that one seed gives both tools the same values.
    pub(super) fn deal(
        &self,
        seed: u64,
        clients: usize,
        threads: usize,
    ) -> (Vec<(Variables, Random)>, Vec<Random>) {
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
        let choosers = (0..threads).map(|_| {
            let [choice, _rate_schedule, _log_sampling] = [(); 3].map(|()| base.next_u64());
            Random::seeded(choice)
        });
        (clients.collect(), choosers.collect())
    }
}
