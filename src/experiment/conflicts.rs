//! Choices that contradict each other.

use super::soak::MemoryLimit;
use super::{Access, Case, Driver, Experiment, Protocol, Schedule, Setting, Side};
use crate::bad_input;
use anyhow::Result;

impl Experiment {
    /// Apart from the other checks, since a baseline may be added after those.
    pub fn require_a_rival_for_the_gate(&self) -> Result<()> {
        match self.method.fail_if_slower.is_some() && self.sides.len() < 2 {
            true => Err(bad_input!("--fail-if-slower needs a side beside the baseline")),
            false => Ok(()),
        }
    }

    pub(super) fn check(&self, case: Case) -> Result<()> {
        let (job, in_sequence) = (case.workload.job.as_ref(), case.workload.in_sequence);
        let (time, rate) = (case.point.time, self.driving_of(case.workload).rate);
        let is_a_share = |(name, value): (&String, &String)| Setting::share_of_memory(name, value).is_some();
        let asks_for_a_share = |side: &Side| {
            self.settings
                .values
                .iter()
                .chain(&side.settings.values)
                .chain(&case.point.settings)
                .any(is_a_share)
        };
        let existing = || self.sides.iter().filter(|side| side.server().is_some());
        let (in_place, by_pgbench) = (self.access != Access::Scratch, self.driver == Driver::Pgbench);
        let has_stray_setup = existing().any(|side| !side.setup.is_empty())
            || (!self.setup.is_empty() && existing().count() == self.sides.len());
        let is_a_step = case.workload.step.is_some();
        let (soak, is_ddl) = (case.workload.soak, case.workload.ddl.is_some());
        let (is_a_query, has_layouts) = (case.workload.is_a_query(), self.method.layouts.is_some());
        let has_a_gate = self.method.fail_if_slower.is_some();
        let conflicts = [
            (
                has_a_gate && (soak.is_some() || is_ddl),
                "--fail-if-slower is for comparing speeds over many rounds",
            ),
            (
                self.dump.is_some() && existing().count() > 0,
                "a dump is restored only into servers that pgversus starts\n\
                 hint: name versions; or restore it yourself, and pass --in-place",
            ),
            (
                is_a_query
                    && (by_pgbench
                        || self.sides.iter().any(|side| case.workload.protocol_on(side) == Protocol::Simple)),
                "queries are sent by our own driver, in the extended or prepared protocol\n\
                 hint: leave out --driver pgbench and -M simple",
            ),
            (
                has_layouts && !self.sides.iter().all(|side| side.build.is_compiled()),
                "--layouts links each side again, so all must be built from source\nhint: use src:VERSION or git:REPO#REF",
            ),
            (has_layouts && (soak.is_some() || is_ddl), "--layouts is for comparing speeds over many rounds"),
            (
                is_ddl && existing().count() > 0,
                "the DDL is run hundreds of times, which would bloat an existing server's catalogs\n\
                 hint: name its version, with --setup for what the DDL needs; without --ddl, `catalog URI` only reads",
            ),
            (
                soak.is_some_and(|soak| soak.memory_limit != MemoryLimit::Off) && existing().count() > 0,
                "pgversus can neither see nor limit an existing server's memory, so a leak could bring it down\n\
                 hint: name its version instead, or accept that with --memory-limit off",
            ),
            (
                soak.is_some() && (by_pgbench || self.method.schedule == Some(Schedule::Sliced)),
                "a soak runs one side after the other, on our own driver\nhint: leave out --schedule and --driver",
            ),
            (
                is_a_step && in_place,
                "the Insert Benchmark makes its own tables, in a scratch schema\nhint: leave out --in-place",
            ),
            (
                is_a_step && (by_pgbench || self.method.schedule == Some(Schedule::Sliced)),
                "the Insert Benchmark's steps run whole, on our own driver\nhint: leave out --schedule and --driver",
            ),
            (
                self.workloads.iter().all(|workload| workload.step.is_some())
                    && self.sides.iter().any(|side| side.protocol.is_some()),
                "how its statements are sent is part of the Insert Benchmark\nhint: leave out --protocol",
            ),
            (
                rate.zip(time).is_some_and(|(rate, time)| rate * time.as_secs_f64() < 5.0),
                "at this rate, a measurement would hold fewer than 5 operations\nhint: raise -T, or leave it out",
            ),
            (
                self.needs_whole_schedule(case) && self.method.schedule == Some(Schedule::Sliced),
                "-T, -R, --sequence, --cold and --driver pgbench each need unsliced measurements, \
                 and --schedule sliced asks for the opposite\n\
                 hint: leave one out; --budget sets the time of a sliced run",
            ),
            (
                in_place && existing().count() == 0,
                "--in-place is for existing servers, and no side is one\nhint: give one as postgres://host/database",
            ),
            (
                in_place && has_stray_setup,
                "--in-place uses the tables that are there, so no setup runs\nhint: leave one of the two out",
            ),
            (
                by_pgbench && self.driving.per_command,
                "-r needs our own driver\nhint: leave out --driver pgbench",
            ),
            (
                by_pgbench && time.is_some_and(|time| time.subsec_nanos() > 0),
                "pgbench runs for whole seconds\nhint: round -T",
            ),
            (
                by_pgbench && (job.is_some() || in_sequence),
                "jobs and --sequence need our own driver\nhint: leave out --driver pgbench",
            ),
            (
                in_sequence && job.is_some_and(|job| job.fresh || job.cold),
                "a sequence keeps its server and data, and --fresh and --cold renew them\nhint: leave one out",
            ),
            (
                existing().count() > 0 && job.is_some_and(|job| job.cold),
                "--cold restarts the server, and pgversus never restarts an existing one",
            ),
            (
                existing().count() > 0 && job.is_some_and(|job| job.command.is_some()),
                "pgversus cannot tell what a program would do to an existing server\n\
                 hint: write the job as SQL, for --job",
            ),
            (
                in_place && (job.is_some_and(|job| job.fresh) || case.point.scale.is_some()),
                "--in-place uses the tables that are there, so they cannot be restored or have several scales",
            ),
            (
                existing().any(asks_for_a_share),
                "a percentage is of this machine's memory, which says nothing about an existing server's\n\
                 hint: give an amount, such as 64MB",
            ),
        ];
        conflicts.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(bad_input!("{message}")))
    }
}
