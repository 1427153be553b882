//! Under a verdict: what moved, in sentences.

use super::culprit;
use crate::analysis::{Analysis, Explanation, JudgedCase, Metric, TimePart};
use crate::experiment::insert_benchmark::StatementKind;
use crate::stats::LevelChange;
use crate::words;
use crate::words::quoted;

const MOST_OF_THE_CHANGE: f64 = 0.6;

/// For one side: its explanation if it is faster or slower, and what its profile shows if it has one.
pub fn of(analysis: &Analysis, case: &JudgedCase, side: usize) -> Vec<String> {
    let header = &analysis.run.header;
    // The other sides of a search are there for its conclusion.
    if header.experiment.inquiry.is_some() && side != 1 {
        return Vec::new();
    }
    let mut sentences = Vec::new();
    if let Some(explanation) = Explanation::of(case, side) {
        sentences.extend(time(case, &explanation));
        sentences.extend(writers(case, side));
        let culprits = culprit::sentences(analysis, case, side);
        if let (places @ [_, ..], []) = (&explanation.plans[..], &culprits[..]) {
            sentences.push(format!("The plan differs for {}.", words::list(places, "and")));
        }
        let has_a_culprit = !culprits.is_empty();
        sentences.extend(culprits);
        sentences.extend(buffers_of_one_run(case, side));
        sentences.extend(explanation.measures.iter().map(|(metric, shift)| measure(*metric, *shift)));
        let can_profile = !header.experiment.method.profile
            && [0, side].iter().all(|side| header.sides[*side].existing.is_none());
        match explanation.share_of_cpu_alone().filter(|_| !has_a_culprit) {
            Some(MOST_OF_THE_CHANGE..) => sentences.push(
                cpu_alone(case, side) + if can_profile { " --profile names the functions." } else { "" },
            ),
            // On a busy machine, much of the change is the wait for a CPU.
            Some(_) if can_profile => {
                sentences.push("For the part that is server CPU, --profile names the functions.".to_owned())
            }
            _ => {}
        }
    }
    sentences.extend(functions(case, side).filter(|_| side > 0 || header.sides.len() == 1));
    sentences
}

/// Every side's sentences, each with its name.
pub fn of_all(analysis: &Analysis, case: &JudgedCase) -> Vec<(String, Vec<String>)> {
    let sides = analysis.run.header.experiment.sides.iter().enumerate();
    sides
        .map(|(side, named)| (quoted(&named.name), of(analysis, case, side)))
        .filter(|(_, sentences)| !sentences.is_empty())
        .collect()
}

fn time(case: &JudgedCase, explanation: &Explanation) -> Option<String> {
    let [from, to] = explanation.time?.map(words::micros);
    let parts = Vec::from_iter(explanation.parts.iter().map(|moved| {
        let event =
            moved.event.as_ref().map(|event| format!(" ({})", words::printable(event))).unwrap_or_default();
        format!("{}{event} {}", moved.part.names().1, words::signed_micros(moved.change))
    }));
    let subject = match (case.case.workload.job(), case.case.workload.step()) {
        (Some(_), _) => "A run",
        (_, Some(step)) if step.has_deletes() && step.write_rate().is_none() => {
            "On both writers together, a row"
        }
        _ => "An operation",
    };
    Some(match &explanation.parts[..] {
        [] => {
            format!("{subject} takes {to} instead of {from}, and no one part of that moved beyond its noise.")
        }
        [only] if only.part == TimePart::Rest => format!(
            "{subject} takes {to} instead of {from}. The change lies outside what was seen: in queueing for a CPU, in transit, \
             or in a wait that was not sampled."
        ),
        _ => format!("{subject} takes {to} instead of {from}: {}.", words::list(&parts, "and")),
    })
}

/// In the Insert Benchmark's steps where inserts and deletes wait for each other.
fn writers(case: &JudgedCase, side: usize) -> Option<String> {
    let context = |side: usize| match &case.kinds[side][..] {
        [inserts, deletes] if deletes.kind == StatementKind::Delete => {
            Some([inserts.mean, deletes.mean].map(words::micros))
        }
        _ => None,
    };
    let ([insert_from, delete_from], [insert, delete]) = (context(0)?, context(side)?);
    Some(format!(
        "An insert takes {insert} instead of {insert_from}, and a delete {delete} instead of {delete_from}; the slower sets the pace."
    ))
}

fn measure(metric: Metric, LevelChange { from, to, .. }: LevelChange) -> String {
    let times = from.max(to) / from.min(to);
    let size = match times {
        _ if !words::is_a_factor(times) => format!(" ({} %)", words::change(to / from)),
        ..10_000.0 => format!(" (by a factor of {})", words::figure(times)),
        _ => String::new(),
    };
    format!(
        "{} {} from {} to {}{size}.",
        metric.title(),
        if to > from { "rose" } else { "fell" },
        metric.show(from),
        metric.show(to)
    )
}

fn cpu_alone(case: &JudgedCase, side: usize) -> String {
    let moved = |metric| {
        case.metrics.shift(metric, side).filter(|shift| shift.is_beyond_noise()).map(LevelChange::change)
    };
    let places = [(Metric::UserCpu, "in user space"), (Metric::SystemCpu, "in the kernel")];
    let parts = places
        .into_iter()
        .filter_map(|(metric, place)| Some(format!("{} {place}", words::signed_micros(moved(metric)?))));
    let parts =
        parts.reduce(|a, b| format!("{a} and {b}")).map(|parts| format!(": {parts}")).unwrap_or_default();
    let others = [
        (is_counted(case, side), "buffers and temporary files"),
        ([0, side].iter().all(|side| case.wait_samples(*side) > 0), "waits"),
    ];
    match &Vec::from_iter(others.into_iter().filter_map(|(is_known, what)| (!is_known).then_some(what)))[..] {
        [] => format!("Nothing but CPU moved{parts}."),
        unknown => {
            format!(
                "CPU is all that was seen to move{parts}. Too little is known of {}.",
                unknown.join(", and of ")
            )
        }
    }
}

/// In enough rounds to tell whether they moved.
fn is_counted(case: &JudgedCase, side: usize) -> bool {
    let shift = case.metrics.shift(Metric::Buffers, side);
    shift.is_some_and(|it| it.is_beyond_noise() || !are_far_apart(it.from, it.to))
}

fn are_far_apart(buffers: f64, others: f64) -> bool {
    buffers.max(others) > buffers.min(others) * 1.2 + 2.0
}

/// Where the rounds do not tell.
fn buffers_of_one_run(case: &JudgedCase, side: usize) -> Option<String> {
    let [from, to] = [0, side].map(|side| case.buffers_of_one_run(side).map(|count| count as f64));
    let (from, to) =
        from.zip(to).filter(|(from, to)| !is_counted(case, side) && are_far_apart(*from, *to))?;
    let way = if to > from { "rose" } else { "fell" };
    Some(format!(
        "In one run under EXPLAIN, buffers {way} from {} to {}.",
        words::whole(from),
        words::whole(to)
    ))
}

fn functions(case: &JudgedCase, side: usize) -> Option<String> {
    let each = case.functions(side)?.into_iter().map(|function| {
        let amount =
            function.from.map_or(words::micros(function.to), |from| words::signed_micros(function.to - from));
        format!("{} {amount}", words::printable(&function.name))
    });
    Some(match (&Vec::from_iter(each)[..], side) {
        ([], _) => "In the profile, no function moved beyond the chance of sampling.".to_owned(),
        (each, 0) => format!("The functions that take most, per operation: {}.", each.join(", ")),
        (each, _) => format!("The functions that moved most, per operation: {}.", each.join(", ")),
    })
}
