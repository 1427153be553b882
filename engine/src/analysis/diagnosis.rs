//! What on a machine will disturb or limit a measurement, and how noisy it proved to be.

use super::Analysis;
use super::findings::COLD_ENOUGH;
use crate::host::survey::MachineSurvey;
use crate::stats::Interval;
use crate::store::Totals;
use crate::words;
use serde::Serialize;
use std::time::Duration;

/// Everything that `doctor` looked at.
#[derive(Clone, Debug, Default)]
pub struct Checkup {
    pub survey: MachineSurvey,
    /// Shares of the CPUs' time, while we did nothing.
    pub busy: f64,
    pub stolen: f64,
    pub pages_swapped: i64,
    pub has_io_uring: bool,
    pub missing_tools: Vec<&'static str>,
    /// Why perf cannot be used.
    pub no_perf: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub fine: bool,
    pub found: String,
    /// What it does to a measurement, and what to do about it. None if it is fine.
    pub cure: Option<String>,
}

/// Those that the machine does not let us see are left out.
pub fn checks(
    Checkup { survey, busy, stolen, pages_swapped, has_io_uring, missing_tools, no_perf }: &Checkup,
) -> Vec<Check> {
    let check = |name, fine: bool, found: String, cure: &str| {
        Some(Check { name, fine, found, cure: (!fine).then(|| cure.to_owned()) })
    };
    let switch =
        |name, is_on: bool, cure| check(name, !is_on, if is_on { "on" } else { "off" }.to_owned(), cure);
    let governors = Vec::from_iter(&survey.governors);
    let all = [
        check(
            "cpus",
            survey.cpus >= 4,
            words::count(survey.cpus, "CPU"),
            "Contention between many clients cannot show on so few. For such questions, use a machine like the real one.",
        ),
        survey.cpu_quota.and_then(|quota| {
            check(
                "cpu-quota",
                quota >= survey.cpus as f64,
                format!("the time of {} CPUs", words::figure(quota)),
                "The kernel pauses everything once that is used up. Limit the container by --cpuset-cpus instead.",
            )
        }),
        check(
            "other-load",
            *busy < 0.1,
            format!("{:.0} % of the CPUs", busy * 100.0),
            "It widens the intervals. Stop what `top` shows, or keep clear of it with --cpus.",
        ),
        check(
            "steal",
            *stolen < 0.02,
            format!("{:.1} % of the CPUs", stolen * 100.0),
            "Other virtual machines share these cores. Use dedicated ones, or a larger --budget.",
        ),
        governors.first().and_then(|_| {
            check(
                "governor",
                governors == ["performance"],
                words::list(&governors, "and"),
                "The clock follows the load, which penalises a side that waits. Run `cpupower frequency-set -g performance`.",
            )
        }),
        survey.has_turbo.and_then(|is_on| {
            switch("turbo", is_on, "The clock follows the heat, which unsliced runs feel. Turn it off under /sys/devices/system/cpu.")
        }),
        survey.has_smt.and_then(|is_on| {
            switch("smt", is_on, "CPUs share cores, so speed depends on the neighbour. Give --cpus one of each core (`lscpu -e`).")
        }),
        survey.is_on_battery.then(|| check("power", false, "on battery".into(), "It may slow down at any moment. Plug it in.")).flatten(),
        survey.clock.as_ref().and_then(|clock| {
            check(
                "clock",
                !["hpet", "acpi_pm", "jiffies"].contains(&clock.as_str()),
                clock.clone(),
                "Reading it is slow or coarse, which dilutes every ratio. Boot with clocksource=tsc if the CPU allows.",
            )
        }),
        check(
            "memory",
            survey.available_memory >= 2_000_000_000 && *pages_swapped == 0,
            format!("{} available{}", words::bytes(survey.available_memory), if *pages_swapped > 0 { ", and swapping" } else { "" }),
            "Sides that do not fit together run one at a time, which is less precise. Free some, or use less data.",
        ),
        check(
            "disk",
            survey.free_disk >= 10_000_000_000,
            format!("{} free in {}", words::bytes(survey.free_disk), survey.scratch.display()),
            "Two versions at scale 100 take over 6 GB. Set PGVERSUS_HOME to a larger disk.",
        ),
        check(
            "fsync",
            survey.fsync >= Duration::from_micros(50),
            words::micros(survey.fsync.as_secs_f64() * 1e6),
            "Few real disks are that quick, so commits will look cheaper than they are. Use --data-dir on a disk like the real one.",
        ),
        check(
            "cold-reads",
            survey.share_on_device >= COLD_ENOUGH,
            format!("{:.0} % reach the device after eviction", survey.share_on_device * 100.0),
            "--cold will not be cold there. Use --data-dir on a plain disk.",
        ),
        check(
            "open-files",
            survey.open_files >= 10_000,
            words::figure(survey.open_files as f64),
            "That limits the clients of all sides together. Raise the hard limit (ulimit -Hn).",
        ),
        check(
            "io-uring",
            *has_io_uring,
            if *has_io_uring { "in use" } else { "not in use" }.into(),
            "With epoll, the driver takes more CPU from the servers. Use Linux 6.1 or later, and let the container call io_uring.",
        ),
        check(
            "build-tools",
            missing_tools.is_empty(),
            if missing_tools.is_empty() { "all there".into() } else { format!("no {}", words::list(missing_tools, "or")) },
            "src: and git: sides may need them. Install them from your distribution.",
        ),
        check(
            "perf",
            no_perf.is_none(),
            if no_perf.is_none() { "works" } else { "cannot be used" }.into(),
            no_perf.as_deref().unwrap_or_default(),
        ),
    ];
    all.into_iter().flatten().collect()
}

/// From a run of one side against itself. All are fractions of the speed.
#[derive(Debug, Serialize)]
pub struct Noise {
    pub rounds: usize,
    /// The standard deviation of one side's speed over the rounds: what a plain benchmark would meet.
    pub wander: f64,
    /// That of the two sides' ratio within a round: what taking turns leaves.
    pub between_starts: f64,
    /// The interval's half-width after a minute, if it went on shrinking as usual.
    pub in_a_minute: f64,
    /// False one time in twenty, or if some luck stays with a side.
    pub found_no_difference: bool,
}

impl Noise {
    /// None without two sound rounds.
    pub fn of(analysis: &Analysis) -> Option<Self> {
        let case = analysis.cases.first()?;
        let interval @ Interval { low, high } = case.comparison(1)?.interval?;
        let rounds = case.record.rounds.len();
        let of_one_round = |side| {
            Some(case.record.estimate(side, Totals::speed)?.standard_error()? * (rounds as f64).sqrt())
        };
        Some(Noise {
            rounds,
            wander: of_one_round(0)?,
            between_starts: of_one_round(1)?,
            in_a_minute: (high / low).ln() / 2.0 * (case.record.seconds / 60.0).sqrt(),
            found_no_difference: interval.contains(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flaw_is_named_alone_and_a_good_machine_has_none() {
        let survey = MachineSurvey {
            cpus: 8,
            cpu_quota: Some(8.0),
            governors: ["performance".to_owned()].into(),
            has_turbo: Some(false),
            has_smt: Some(false),
            clock: Some("tsc".into()),
            available_memory: 8 << 30,
            open_files: 65_536,
            free_disk: 100 << 30,
            fsync: Duration::from_micros(400),
            share_on_device: 1.0,
            ..MachineSurvey::default()
        };
        let good = Checkup { survey, has_io_uring: true, ..Checkup::default() };
        type Spoil = fn(&mut Checkup);
        let flaws: [(&str, Spoil); 19] = [
            ("", |_| {}),
            ("cpus", |machine| machine.survey.cpus = 2),
            ("cpu-quota", |machine| machine.survey.cpu_quota = Some(1.5)),
            ("other-load", |machine| machine.busy = 0.3),
            ("steal", |machine| machine.stolen = 0.05),
            ("governor", |machine| machine.survey.governors.extend(["powersave".to_owned()])),
            ("turbo", |machine| machine.survey.has_turbo = Some(true)),
            ("smt", |machine| machine.survey.has_smt = Some(true)),
            ("power", |machine| machine.survey.is_on_battery = true),
            ("clock", |machine| machine.survey.clock = Some("hpet".into())),
            ("memory", |machine| machine.survey.available_memory = 1 << 30),
            ("memory", |machine| machine.pages_swapped = 50),
            ("disk", |machine| machine.survey.free_disk = 1 << 30),
            ("fsync", |machine| machine.survey.fsync = Duration::from_micros(2)),
            ("cold-reads", |machine| machine.survey.share_on_device = 0.0),
            ("open-files", |machine| machine.survey.open_files = 4096),
            ("io-uring", |machine| machine.has_io_uring = false),
            ("build-tools", |machine| machine.missing_tools = vec!["flex"]),
            ("perf", |machine| machine.no_perf = Some("none".into())),
        ];
        for (name, spoil) in flaws {
            let mut machine = good.clone();
            spoil(&mut machine);
            let amiss =
                checks(&machine).into_iter().filter(|check| check.cure.is_some()).map(|check| check.name);
            assert_eq!(String::from_iter(amiss), name);
        }
    }
}
