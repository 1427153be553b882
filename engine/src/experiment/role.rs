//! The role that the workload runs as.

use super::Experiment;
use super::dump::DumpContents;
use super::names::SUPERUSER;
use crate::{bad_input, words};
use anyhow::Result;
use std::collections::BTreeSet;

impl Experiment {
    /// Refuses a role that is sure to be missing. `dump` is None if there is none, or it has not been read.
    pub fn check_role(&self, dump: Option<&DumpContents>) -> Result<()> {
        let Some(role) = &self.role else { return Ok(()) };
        if role.is_empty() || role.contains(char::is_control) {
            return Err(bad_input!("--role needs the name of a role"));
        }
        for side in &self.sides {
            match side.server() {
                Some(server) if server.get("user") != Some(role) => {
                    return Err(bad_input!(
                        "on an existing server, the workload runs as whoever connects, and {} does not connect as {role}\n\
                         hint: name the role in the side, as in postgres://{role}@host/database",
                        side.name
                    ));
                }
                None if self.setup_of(side).next().is_none() && self.dump.is_some() == dump.is_some() => {
                    require_role(role, dump.iter().flat_map(|dump| dump.roles.named.clone()))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn require_role(role: &str, known: impl IntoIterator<Item = String>) -> Result<()> {
    const MOST_SHOWN: usize = 30;
    let known = BTreeSet::from_iter(known.into_iter().chain([SUPERUSER.to_owned()]));
    if known.contains(role) {
        return Ok(());
    }
    let more = (known.len() > MOST_SHOWN).then(|| "more".to_owned());
    let shown = Vec::from_iter(known.iter().take(MOST_SHOWN).map(|name| words::printable(name)).chain(more));
    Err(bad_input!(
        "there is no role {role}, only {}\nhint: a role comes from the dump, from --globals with what `pg_dumpall -g` writes, or from --setup",
        words::list(&shown, "and")
    ))
}
