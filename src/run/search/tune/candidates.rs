//! Which values are worth a trial, by the evidence and by the user's wishes. No I/O.

use super::memory;
use super::symptoms::Symptoms;
use crate::analysis::safety::{Deferred, harm_of};
use crate::experiment::Setting;
use crate::experiment::tuning::TuningWishes;
use crate::words;
use std::collections::BTreeMap;

const MB: f64 = 1048576.0;
/// Below this, an operation is too short for another plan, workers or compiling to matter.
const SLOW_SECONDS: f64 = 0.002;
/// Of the backends seen.
const NOTABLE_WAIT: f64 = 0.03;

pub struct CandidateValue {
    pub name: String,
    pub value: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Shortlist {
    /// The likeliest gain comes first.
    pub values: Vec<CandidateValue>,
    pub left_alone: BTreeMap<String, String>,
}

/// A setting, the values that suit it, and the evidence for trying them if there is any.
type Knob = (&'static str, Vec<String>, Option<String>);

/// `choices` has the values of the settings that are one of a few words. With `is_long`, measurements may meet
/// checkpoints and vacuums.
pub fn shortlist(
    symptoms: &Symptoms,
    wishes: &TuningWishes,
    choices: &BTreeMap<String, Vec<String>>,
    is_long: bool,
) -> Shortlist {
    let knobs = knobs(symptoms, wishes.memory_bytes);
    let named = wishes.varied.iter().map(|(name, values)| {
        let known = knobs.iter().find(|(known, ..)| known == name).map(|(_, values, _)| values);
        let listed = [Some(values), known, choices.get(name)].into_iter().flatten().find(|it| !it.is_empty());
        (
            name.clone(),
            listed.cloned().unwrap_or_else(|| around(symptoms, name)),
            "named with --vary".to_owned(),
        )
    });
    let switched_off =
        symptoms.settings.iter().filter(|(name, value)| name.starts_with("enable_") && *value == "off");
    let methods = switched_off
        .filter(|(name, _)| !name.contains("partitionwise") || symptoms.has_node(&["Append"]))
        .map(|(name, _)| (name.clone(), vec!["on".to_owned()], "that planner method is off".to_owned()));
    let indicated = knobs
        .iter()
        .filter_map(|(name, values, reason)| Some((name.to_string(), values.clone(), reason.clone()?)));
    let indicated =
        methods.chain(indicated).filter(|it| wishes.follows_evidence && !wishes.varied.contains_key(&it.0));

    let mut list = Shortlist::default();
    for (name, values, reason) in named.chain(indicated).filter(|(name, ..)| !wishes.kept.contains(name)) {
        let Some(now) = symptoms.settings.get(&name) else { continue };
        let is_new = |value: &String| {
            !value.eq_ignore_ascii_case(now)
                && Setting::amount(value).is_none_or(|it| Some(it) != Setting::amount(now))
        };
        let deferred = Deferred::by(&name).filter(|_| !is_long && symptoms.wal_bytes_per_second > 0.0);
        for value in values.into_iter().filter(is_new) {
            let too_much = (!memory::allows(symptoms, (&name, &value), wishes.memory_bytes))
                .then(|| format!("{value} could take more memory than there is, with all clients busy"));
            let harm = harm_of(&name, &value).map(|harm| format!("with {value}, {harm}"));
            match deferred.map(|it| it.reason().to_owned()).or(harm).or(too_much) {
                Some(obstacle) => drop(list.left_alone.entry(name.clone()).or_insert(obstacle)),
                None => {
                    list.values.push(CandidateValue { name: name.clone(), value, reason: reason.clone() })
                }
            }
        }
    }
    list
}

/// For a number of which we know nothing else.
fn around(symptoms: &Symptoms, name: &str) -> Vec<String> {
    let (like, now) = (symptoms.settings.get(name).map_or("", String::as_str), symptoms.amount(name));
    let amounts = if now > 0.0 { [now * 4.0, now / 4.0, now * 16.0] } else { [1.0, 10.0, 100.0] };
    amounts.iter().map(|amount| Setting::written_like(like, *amount)).collect()
}

/// Four times as much at each step until there is `enough`, or the most that the memory allows.
fn ladder(symptoms: &Symptoms, name: &str, enough: f64, memory_bytes: u64) -> Vec<String> {
    let written = |bytes: f64| Setting::written_like("1MB", bytes);
    let fits = |bytes: &f64| memory::allows(symptoms, (name, &written(*bytes)), memory_bytes);
    let (mut amount, mut values) = (symptoms.amount(name).max(MB), Vec::new());
    while amount < enough {
        let next = [4.0, 3.0, 2.0, 1.5].map(|factor| amount * factor).into_iter().find(fits);
        // One that does not fit is listed too, so that the report says what stopped it.
        amount = next.unwrap_or(amount * 1.5);
        values.push(written(amount));
        if next.is_none() {
            break;
        }
    }
    values
}

fn knobs(symptoms: &Symptoms, memory_bytes: u64) -> Vec<Knob> {
    let of = |values: &[&str]| Vec::from_iter(values.iter().map(|value| value.to_string()));
    let when = |holds: bool, reason: &str| holds.then(|| reason.to_owned());
    let size = |bytes: f64| Setting::written_like("1MB", bytes);
    let (spilled, is_slow) =
        (symptoms.temp_bytes_per_operation, symptoms.seconds_per_operation > SLOW_SECONDS);
    let spills =
        (spilled > 0.0).then(|| format!("an operation wrote {} of temporary files", words::amount(spilled)));
    // Rows take several times the room in memory that they take in a temporary file.
    let more =
        |name| ladder(symptoms, name, (spilled * 6.0).max(symptoms.amount(name).max(MB) * 4.0), memory_bytes);
    let hashes_or_sorts =
        is_slow && symptoms.has_node(&["Sort", "Hash", "Merge Join", "Bitmap Heap", "SubPlan"]);
    let plans_matter = when(
        is_slow && symptoms.has_node(&["Seq Scan", "Bitmap", "Join", "Nested Loop"]),
        "the planner has a choice of scans or joins",
    );

    let buffers = symptoms.amount("shared_buffers");
    let misses = (symptoms.share_missed > 0.002 && symptoms.database_bytes > buffers * 0.9).then(|| {
        format!("{} % of the pages were not in the buffers", words::figure(symptoms.share_missed * 100.0))
    });
    let all_data = (symptoms.database_bytes * 1.25 / (64.0 * MB)).ceil() * 64.0 * MB;
    let more_buffers = [0.25, 0.4].map(|share| all_data.min(memory_bytes as f64 * share));
    let mut more_buffers =
        Vec::from_iter(more_buffers.into_iter().filter(|it| *it > buffers * 1.1).map(size));
    more_buffers.dedup();

    let spare_cpus = (symptoms.cpus / symptoms.clients.max(1)).saturating_sub(1);
    let mut workers =
        Vec::from_iter([spare_cpus.min(8), spare_cpus.min(4), 0].map(|count| count.to_string()));
    workers.dedup();
    let writes = when(symptoms.wal_bytes_per_second > MB / 4.0, "the workload writes");
    let waits = |parts: &[&str], what: &str| {
        let share = symptoms.share_waiting_for(parts);
        (share > NOTABLE_WAIT)
            .then(|| format!("{} % of the time was spent waiting for {what}", words::whole(share * 100.0)))
    };
    let maintains = when(symptoms.maintains(), "the workload builds indexes or vacuums");
    let from_a_device = when(symptoms.reads_from_a_device, "pages were read from a device");
    let slru = |name, parts: &[&str]| (name, of(&["8MB", "64MB"]), waits(parts, "that cache"));
    vec![
        ("work_mem", more("work_mem"), spills.or(when(hashes_or_sorts, "the plans sort or hash"))),
        ("shared_buffers", more_buffers, misses.clone()),
        ("maintenance_work_mem", more("maintenance_work_mem"), maintains.clone()),
        ("max_parallel_maintenance_workers", workers.clone(), maintains),
        (
            "temp_buffers",
            more("temp_buffers"),
            when(symptoms.says(&["temp", "temporary"]), "it has temporary tables"),
        ),
        (
            "max_parallel_workers_per_gather",
            workers,
            when(is_slow && symptoms.has_node(&["Gather"]), "the plans are parallel"),
        ),
        ("random_page_cost", of(&["1.1", "2"]), plans_matter.clone()),
        ("effective_cache_size", vec![size(memory_bytes as f64 * 0.75)], plans_matter),
        (
            "jit",
            of(&["off"]),
            when(
                symptoms.seconds_per_operation > 10.0 * SLOW_SECONDS,
                "queries are long enough to be compiled",
            ),
        ),
        ("io_method", of(&["sync", "io_uring", "worker"]), misses),
        ("effective_io_concurrency", of(&["16", "128"]), from_a_device),
        ("wal_buffers", of(&["64MB"]), writes.clone()),
        (
            "commit_delay",
            of(&["100", "1000"]),
            waits(&["walwrite", "walsync"], "the WAL").filter(|_| symptoms.clients > 5),
        ),
        slru("subtransaction_buffers", &["subtrans"]),
        slru("transaction_buffers", &[":xactslru", ":xactbuffer"]),
        slru("multixact_member_buffers", &["multixactmember"]),
        slru("multixact_offset_buffers", &["multixactoffset"]),
        ("max_locks_per_transaction", of(&["256", "1024"]), waits(&["lockmanager"], "the lock manager")),
        ("max_wal_size", vec![size(symptoms.amount("max_wal_size") * 4.0)], writes.clone()),
        ("wal_compression", of(&["lz4"]), writes.clone()),
        ("autovacuum_vacuum_cost_limit", of(&["1000"]), writes),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(symptoms: Symptoms, wishes: TuningWishes) -> (String, String) {
        let settings = [
            ("work_mem", "4MB"),
            ("shared_buffers", "256MB"),
            ("max_wal_size", "1GB"),
            ("fsync", "on"),
            ("cpu_tuple_cost", "0.01"),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let choices = [("fsync".to_owned(), vec!["on".to_owned(), "off".to_owned()])].into();
        let list = shortlist(&Symptoms { settings, clients: 1, ..symptoms }, &wishes, &choices, false);
        let values = list.values.iter().map(|it| format!("{}={}", it.name, it.value));
        (Vec::from_iter(values).join(" "), Vec::from_iter(list.left_alone.into_keys()).join(" "))
    }

    #[test]
    fn the_evidence_picks_the_settings_and_the_memory_ends_the_ladder() {
        let wishes =
            |memory_bytes| TuningWishes { memory_bytes, follows_evidence: true, ..TuningWishes::default() };
        let spilling = || Symptoms { temp_bytes_per_operation: 20.0 * MB, ..Symptoms::default() };
        assert_eq!(listed(Symptoms::default(), wishes(8 << 30)), ("".into(), "".into()));
        assert_eq!(listed(spilling(), wishes(8 << 30)).0, "work_mem=16MB work_mem=64MB work_mem=256MB");
        assert_eq!(
            listed(spilling(), wishes(450 << 20)),
            ("work_mem=16MB work_mem=48MB".into(), "work_mem".into())
        );
        let missing = Symptoms { share_missed: 0.1, database_bytes: 500.0 * MB, ..Symptoms::default() };
        assert_eq!(listed(missing, wishes(8 << 30)).0, "shared_buffers=640MB");
        assert_eq!(
            listed(spilling(), TuningWishes { kept: ["work_mem".into()].into(), ..wishes(8 << 30) }).0,
            ""
        );
    }

    #[test]
    fn naming_a_setting_neither_gives_up_durability_nor_puts_work_off() {
        let varied =
            ["fsync", "max_wal_size", "cpu_tuple_cost"].map(|name| (name.to_owned(), Vec::new())).into();
        let wishes = TuningWishes { varied, memory_bytes: 8 << 30, ..TuningWishes::default() };
        let writing =
            Symptoms { wal_bytes_per_second: 1e7, temp_bytes_per_operation: 1e7, ..Symptoms::default() };
        let tried = "cpu_tuple_cost=0.04 cpu_tuple_cost=0.0025 cpu_tuple_cost=0.16";
        assert_eq!(listed(writing, wishes), (tried.into(), "fsync max_wal_size".into()));
    }
}
