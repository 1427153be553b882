//! What is measured: scripts, the protocol they use, and pgbench's tables.

use super::{Side, text};
use crate::bad_input;
use crate::script::{self, Builtin};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Simple,
    Extended,
    Prepared,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    /// Each operation runs one of them, drawn by weight.
    pub scripts: Vec<ScriptSource>,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptSource {
    /// A built-in script's name, or the file's path as given.
    pub name: String,
    pub builtin: bool,
    pub text: String,
    pub weight: Option<u32>,
}

/// pgbench's four tables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tables {
    pub scale: u32,
    pub steps: InitSteps,
}

/// The letters of pgbench's `-I`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InitSteps(String);

impl Workload {
    pub fn protocol_on(&self, side: &Side) -> Protocol {
        side.protocol.unwrap_or(self.protocol)
    }

    /// Each script is a workload of its own, unless there are weights, which mix them all.
    pub fn from_scripts(scripts: Vec<ScriptSource>, protocol: Option<Protocol>) -> Vec<Self> {
        let mixed = scripts.iter().any(|script| script.weight.is_some());

        let label = |script: &ScriptSource| {
            let ambiguous = (scripts.iter())
                .any(|other| other.name != script.name && other.file_name() == script.file_name());
            let name = if ambiguous { &script.name } else { script.file_name() };
            match mixed {
                true => format!("{name}@{}", script.weight.unwrap_or(1)),
                false => name.to_owned(),
            }
        };
        let groups = scripts.chunks(if mixed { scripts.len() } else { 1 });
        groups
            .map(|group| Workload {
                name: group.iter().map(label).collect::<Vec<_>>().join(" + "),
                protocol: protocol.unwrap_or(match group.iter().all(|script| script.builtin) {
                    true => Protocol::Prepared,
                    false => Protocol::Simple,
                }),
                scripts: group.to_vec(),
            })
            .collect()
    }
}

impl ScriptSource {
    /// `argument` is NAME or NAME@WEIGHT.
    pub fn builtin(argument: &str) -> Result<Self> {
        let (name, weight) = split_weight(argument);
        let builtin = Builtin::find(name).map_err(|error| bad_input!("{error}"))?;
        Ok(ScriptSource {
            name: builtin.name().to_owned(),
            builtin: true,
            text: builtin.source().to_owned(),
            weight,
        })
    }

    /// `argument` is FILE or FILE@WEIGHT; `-` is standard input.
    pub fn file(argument: &str) -> Result<Self> {
        let (name, weight) = split_weight(argument);
        let path = Path::new(if name == "-" { "/dev/stdin" } else { name });
        let bytes = text::read_up_to(path, script::MAX_SCRIPT_BYTES)?.ok_or_else(|| {
            bad_input!(
                "{name} is larger than a script may be ({} MiB)\nhint: load data with --setup",
                script::MAX_SCRIPT_BYTES >> 20
            )
        })?;
        let text = text::decode(&bytes).map_err(|line| {
            bad_input!("{name}:{line}: this line is not UTF-8\nhint: save the file as UTF-8")
        })?;
        Ok(ScriptSource { name: name.to_owned(), builtin: false, text: text.into_owned(), weight })
    }

    fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(&self.name)
    }
}

fn split_weight(argument: &str) -> (&str, Option<u32>) {
    match argument.rsplit_once('@').map(|(name, weight)| (name, weight.parse())) {
        Some((name, Ok(weight))) => (name, Some(weight)),
        _ => (argument, None),
    }
}

impl InitSteps {
    pub fn letters(&self) -> impl Iterator<Item = char> {
        self.0.chars()
    }

    /// As pgbench's -n and --foreign-keys change them.
    pub fn adjusted(mut self, vacuum: bool, foreign_keys: bool) -> Self {
        self.0.retain(|letter| vacuum || letter != 'v');
        self.0.extend((foreign_keys && !self.0.contains('f')).then_some('f'));
        self
    }
}

impl Default for InitSteps {
    fn default() -> Self {
        InitSteps("dtgvp".to_owned())
    }
}

impl FromStr for InitSteps {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let letters = text.replace(' ', "");
        if letters.is_empty() || letters.contains(|letter| !"dtgGvpf".contains(letter)) {
            return Err("the steps are d (drop), t (tables), g or G (rows), v (vacuum), \
                        p (primary keys) and f (foreign keys)"
                .to_owned());
        }
        Ok(InitSteps(letters))
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Protocol::Simple, Protocol::Extended, Protocol::Prepared]
            .into_iter()
            .find(|protocol| protocol.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| format!("`{text}` is not a protocol: choose simple, extended or prepared"))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Protocol::Simple => "simple",
            Protocol::Extended => "extended",
            Protocol::Prepared => "prepared",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(builtins: &[&str]) -> Vec<String> {
        let scripts = builtins.iter().map(|name| ScriptSource::builtin(name).unwrap()).collect();
        let workloads = Workload::from_scripts(scripts, None);
        workloads.into_iter().map(|workload| workload.name).collect()
    }

    #[test]
    fn scripts_are_separate_workloads_unless_weighted() {
        assert_eq!(names(&["select", "tpcb"]), ["select-only", "tpcb-like"]);
        assert_eq!(names(&["select@9", "tpcb"]), ["select-only@9 + tpcb-like@1"]);
    }
}
