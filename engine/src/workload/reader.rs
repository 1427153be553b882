//! How a kind of workload is found in a description.

use crate::bad_input;
use crate::experiment::description::{Description, List, WorkloadTable, Written};
use crate::experiment::values::Count;
use crate::experiment::{Experiment, Files, Workload};
use anyhow::Result;

type Read = fn(&Description, &WorkloadTable, &mut Files) -> Result<Option<Vec<Workload>>>;

pub struct Reader {
    /// None if the table is of another kind.
    pub read: Read,
    /// It is asked whatever the kinds of the workloads. A choice that nothing heeds would mislead whoever made it.
    pub refuse_unheeded: fn(&Description, &Experiment) -> Result<()>,
}

/// The first of `checks` that holds is the user's to cure.
pub fn refuse_any<'a>(checks: impl IntoIterator<Item = (bool, &'a str)>) -> Result<()> {
    checks.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(bad_input!("{message}")))
}

/// The flag of a choice that only a load of scripts heeds, if one was made.
pub fn choice_for_scripts(description: &Description) -> Option<&'static str> {
    let several =
        |counts| List::items(counts).iter().any(|count: &Written<Count>| count.value != Count::Exactly(1));
    let is_a_load = |name: &String| ["clients", "threads"].contains(&name.to_ascii_lowercase().as_str());
    let choices = [
        ("-c", several(&description.clients)),
        ("-j", several(&description.threads)),
        ("a sweep over clients", description.sweep.iter().flatten().any(|(name, _)| is_a_load(name))),
        ("--max-tries", description.max_tries.is_some()),
        ("-T", description.method.as_ref().is_some_and(|method| method.time.is_some())),
        ("-R", description.rate.is_some()),
        ("-L", description.latency_limit.is_some()),
        ("-C", description.connect == Some(true)),
    ];
    choices.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}
