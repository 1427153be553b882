//! One case, ready to be measured.

use super::loaded_side::{LoadedSide, ManagedSide, ServerKind};
use super::needs::{DataUse, Needs};
use crate::data::LARGE_BYTES;
use crate::driver::{Program, Tally};
use crate::existing::Schema;
use crate::experiment::{Experiment, Load, Obstacles, ScheduleReason, Workload};
use crate::host::machine;
use crate::server::{Build, Cluster, ServerEnv};
use crate::store::{CaseRecord, Totals};
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::sync::Arc;

#[derive(Clone)]
pub struct PreparedCase<'a> {
    pub title: String,
    pub sides: &'a [LoadedSide<'a>],
    /// One for each side, since their protocols may differ. A workload without scripts has none.
    pub programs: &'a [Arc<Program>],
    /// Likewise, for what runs before each run.
    pub preparations: &'a [Arc<Program>],
    /// For each side, what runs in its background.
    pub backgrounds: &'a [Option<Arc<Program>>],
    pub workload: &'a Workload,
    pub needs: Needs,
    pub load: Load,
    /// At the case's point.
    pub experiment: &'a Experiment,
    pub env: &'a ServerEnv,
    /// The build whose pgbench makes the load while it is measured, in place of our driver.
    pub pgbench: Option<&'a Build>,
    /// The share of operations known to write, which a short pilot of a slow mix could miss.
    pub known_writing_share: f64,
    /// As far as its text tells.
    pub seems_to_read: bool,
    /// For the round that is next.
    pub layout: Option<usize>,
    /// Likewise: the servers go by their sides' clocks.
    pub stops_clocks: bool,
}

impl<'a> PreparedCase<'a> {
    /// Whether it needs no copy of the data.
    pub fn only_reads(&self) -> bool {
        self.known_writing_share == 0.0 && self.seems_to_read
    }

    /// Whether its clients are kept from writing even on a copy.
    pub fn is_read_only(&self) -> bool {
        self.needs.data == DataUse::RolledBack && self.only_reads()
    }

    /// All but those that come of what the workload is seen to do.
    pub fn obstacles(&self, sides: &[usize]) -> Result<Obstacles> {
        let (ours, available) =
            (sides.iter().filter_map(|side| self.sides[*side].managed()), machine::available_memory()?);
        let wanted: u64 = ours.map(|side| side.memory_wanted(&self.needs)).sum();
        let written = (self.needs.table_bytes + self.needs.wal_bytes) * sides.len() as u64;
        Ok((self.needs.obstacles)
            .against_both(wanted >= available / 5 * 4, ScheduleReason::Memory)
            .against_suspending(!self.can_stop_clocks(), ScheduleReason::NoClock)
            .against_suspending(written > machine::dirty_bytes_held_back()?, ScheduleReason::Device))
    }

    /// For all sides or for none, since reading the time costs a little more then.
    pub fn can_stop_clocks(&self) -> bool {
        self.sides.iter().all(|side| side.managed().is_some_and(|side| side.can_follow_a_clock))
    }

    pub fn can_pin_backends(&self) -> bool {
        let all_are_ours = self.sides.iter().all(|side| side.managed().is_some());
        all_are_ours
            && !self.experiment.has_a_background()
            && !self.needs.driving.reconnect
            && self.pgbench.is_none()
    }

    /// Those that have not dropped out.
    pub fn sides_left(&self, record: &CaseRecord) -> Vec<usize> {
        (0..self.sides.len()).filter(|side| record.dropout(*side).is_none()).collect()
    }

    /// At each point of a sweep that shares the rounds.
    fn sides_per_point(&self) -> usize {
        self.sides.len() / self.experiment.method.points() as usize
    }

    /// Each side after its baseline, and after itself at the point before. A lone side is set against itself.
    pub(super) fn judged_pairs(&self, record: &CaseRecord) -> Vec<[usize; 2]> {
        let each = self.sides_per_point();
        let pairs = |side: usize| {
            let baseline = Some(side - side % each).filter(|it| *it != side || self.sides.len() == 1);
            baseline.into_iter().chain(side.checked_sub(each)).map(move |from| [from, side])
        };
        self.sides_left(record).into_iter().flat_map(pairs).collect()
    }

    pub(super) fn is_one_point(&self, [from, to]: [usize; 2]) -> bool {
        from / self.sides_per_point() == to / self.sides_per_point()
    }

    /// The sides of one point stay neighbours, so that a long sweep does not keep them from meeting the same noise.
    pub(super) fn shuffle<T>(&self, items: &mut [T], side: impl Fn(&T) -> usize, random: &mut StdRng) {
        items.shuffle(random);
        let sides = Vec::from_iter(items.iter().map(&side));
        items.sort_by_key(|item| sides.iter().position(|other| self.is_one_point([*other, side(item)])));
    }

    /// What the driver alone can tell.
    pub fn totals_of(&self, tally: &Tally) -> Totals {
        // What ends by itself has one time for all its clients.
        let clients = if self.needs.ends_by_itself { 1 } else { self.load.clients };
        tally.totals(clients, self.needs.driving.rate.is_some())
    }

    /// Has unspoilt data ready, so that the next start need not make it.
    pub fn prepare_data(&self, sides: &[usize]) -> Result<()> {
        let prepare = |side: usize| match &self.sides[side].server {
            ServerKind::Managed(managed) => {
                self.data_on(managed).map(|copy| managed.template.take_back(copy))
            }
            ServerKind::Existing { schema, .. } => schema.map_or(Ok(()), Schema::refresh),
        };
        sides.iter().try_for_each(|side| prepare(*side).with_context(|| self.experiment.on(*side)))
    }

    /// The dead rows of what is rolled back are not worth a copy of large data.
    pub(super) fn takes_modified_data(&self, side: &ManagedSide) -> bool {
        self.needs.data == DataUse::RolledBack && side.template.loaded.sizes.database_bytes >= LARGE_BYTES
    }

    pub(super) fn data_on(&self, side: &ManagedSide<'a>) -> Result<Cluster<'a>> {
        let only_reads = self.only_reads();
        let modified = (!only_reads && self.takes_modified_data(side)).then(|| side.template.lend_modified());
        modified.flatten().map_or_else(|| side.template.lend_for(only_reads), Ok)
    }
}
