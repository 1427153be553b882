//! A script or a query file, as the user gave it.

use super::Files;
use super::query::Query;
use crate::bad_input;
use crate::script::{self, Builtin, Names, Script, ScriptError};
use anyhow::Result;

#[derive(Clone, Debug, Default)]
pub struct ScriptSource {
    /// A built-in script's name, or the file's path as given.
    pub name: String,
    pub builtin: bool,
    pub text: String,
    pub weight: Option<u32>,
    /// Set if the text is a query file's, and not in pgbench's language.
    pub query: Option<Query>,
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
            query: None,
        })
    }

    /// `argument` is FILE or FILE@WEIGHT.
    pub fn weighted_file(argument: &str, files: &mut Files) -> Result<Self> {
        let (name, weight) = split_weight(argument);
        Ok(ScriptSource { weight, ..Self::file(name, files)? })
    }

    pub fn file(name: &str, files: &mut Files) -> Result<Self> {
        let text = files.sql(name, script::MAX_SCRIPT_BYTES)?;
        Ok(ScriptSource { name: name.to_owned(), text, ..ScriptSource::default() })
    }

    pub fn parse(&self, names: &mut Names) -> Result<Script, ScriptError> {
        match &self.query {
            Some(query) => Script::of_query(&self.name, &self.text, query.values(), query.commits, names),
            None => Script::parse(&self.name, &self.text, names),
        }
    }

    /// Its weight among the workload's scripts.
    pub fn share(&self) -> u32 {
        if self.query.as_ref().is_some_and(Query::is_planned_only) { 0 } else { self.weight.unwrap_or(1) }
    }

    pub fn is_committed(&self) -> bool {
        self.query.as_ref().is_some_and(|query| query.commits)
    }

    pub fn has_weight(argument: &str) -> bool {
        split_weight(argument).1.is_some()
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(&self.name)
    }

    pub fn require_some_weight(scripts: &[ScriptSource]) -> Result<()> {
        match scripts.iter().all(|script| script.weight == Some(0)) {
            true => Err(bad_input!("every script has weight 0, so there is nothing to run")),
            false => Ok(()),
        }
    }
}

fn split_weight(argument: &str) -> (&str, Option<u32>) {
    match argument.rsplit_once('@').map(|(name, weight)| (name, weight.parse())) {
        Some((name, Ok(weight))) => (name, Some(weight)),
        _ => (argument, None),
    }
}
