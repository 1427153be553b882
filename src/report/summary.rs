//! A whole run in words: its heading, its answer, and what to know about a published study.

use super::{
    conclusion, cure, ddl, doubts, figures, gate, live, query_answer, sentence, suite, sweep, undecided,
};
use crate::analysis::{Analysis, Code, Comparison, Finding, JudgedCase, Verdict};
use crate::experiment::inquiry::Inquiry;
use crate::store::Dropout;
use crate::words::{self, quoted};
use std::collections::{BTreeMap, BTreeSet};

pub fn title(analysis: &Analysis) -> String {
    let experiment = &analysis.run.header.experiment;
    let names = match &experiment.inquiry {
        Some(Inquiry::Attribution(_) | Inquiry::Replanning(_)) => vec![0, 1],
        Some(Inquiry::Bisection(search)) => vec![search.first, search.last],
        Some(Inquiry::Tuning(_)) => (0..experiment.sides.len().min(2)).collect(),
        None => (0..experiment.sides.len()).collect(),
    };
    let names = Vec::from_iter(names.into_iter().map(|side| experiment.sides[side].name.as_str()));
    experiment.title.clone().unwrap_or_else(|| match &names[..] {
        [baseline, side] => format!("{side} against {baseline}"),
        [baseline, others @ ..] if !others.is_empty() => {
            format!("{} against {baseline}", words::count(others.len(), "side"))
        }
        [side] if experiment.tuning().is_some() => format!("Tuning {side}"),
        _ => names.concat(),
    })
}

pub fn answer(analysis: &Analysis) -> Vec<String> {
    gate::sentence(analysis).into_iter().chain(outcome(analysis)).chain(about_shards(analysis)).collect()
}

pub fn about_shards(analysis: &Analysis) -> Option<String> {
    match (&analysis.run.merged, analysis.run.header.experiment.shard) {
        (Some(merged), _) if !merged.missing.is_empty() => Some(format!(
            "Of {}, these are absent or unfinished: {}.",
            words::count(merged.shards, "shard"),
            words::list(&Vec::from_iter(merged.missing.iter().map(usize::to_string)), "and")
        )),
        (None, Some(shard)) => {
            Some(format!("This is only shard {shard}. `pgversus merge` joins it with the others."))
        }
        _ => None,
    }
}

/// With several cases, each side is summed up over all of them.
pub fn outcome(analysis: &Analysis) -> Vec<String> {
    let experiment = &analysis.run.header.experiment;
    let mut sentences = match (analysis.cases.len(), experiment.sides.len()) {
        _ if analysis.conclusion().is_some() => conclusion::answer(analysis).sentences,
        (0, _) if !analysis.footprints.is_empty() || analysis.run.watch.is_some() => Vec::new(),
        (0, _) if analysis.has_only_queries() && analysis.run.complete => Vec::new(),
        (0, _) => vec!["Nothing was measured.".to_owned()],
        _ if analysis.has_only_queries() => Vec::new(),
        (1, _) => sentence::verdicts(analysis, 0),
        _ if analysis.cases.iter().all(|case| case.record.is_a_soak()) => {
            let of_case = |(position, case): (usize, &JudgedCase)| {
                Vec::from_iter(
                    sentence::verdicts(analysis, position).iter().map(|it| format!("{}: {it}", case.title)),
                )
            };
            analysis.cases.iter().enumerate().flat_map(of_case).collect()
        }
        (cases, 1) => {
            vec![format!("{} was measured alone, in {cases} cases.", quoted(&experiment.sides[0].name))]
        }
        _ => by_side(analysis),
    };
    sentences.extend(sweep::sentence(analysis));
    // A lone case's verdict has its own, and the queries' sentence names them.
    let scripts = analysis.cases.iter().filter(|case| !case.case.workload.is_a_query());
    let cautions = scripts.filter_map(|case| doubts::caution(analysis, case, 0..experiment.sides.len()));
    if analysis.cases.len() > 1 || analysis.conclusion().is_some() {
        sentences.extend(BTreeSet::from_iter(cautions));
    }
    let of_queries =
        if analysis.conclusion().is_none() { query_answer::sentences(analysis) } else { Vec::new() };
    // A mix has its own verdict, which comes first.
    let place = if analysis.queries().is_empty() { sentences.len() } else { 0 };
    sentences.splice(place..place, of_queries);
    sentences.splice(..0, about_catalogs(analysis));
    let is_a_comparison = analysis.conclusion().is_none() && analysis.cases.len() > 1;
    sentences.extend(undecided::about_chance(analysis).filter(|_| is_a_comparison));
    sentences.extend(cure::sentences(analysis));
    sentences.extend(suite::notice(analysis));
    let cpus = analysis.run.header.machine.cpus;
    let out_of_reach = experiment
        .published
        .iter()
        .filter(|published| published.needs_cpus.is_some_and(|needed| cpus < needed));
    sentences.extend(out_of_reach.map(|published| {
        let hardware = words::printable(&published.hardware);
        format!(
            "With {}, this machine cannot show the published effect. The study had {hardware}.",
            words::count(cpus, "CPU")
        )
    }));
    if !analysis.run.complete && analysis.run.watch.is_none() {
        let done = analysis.run.cases.iter().filter(|record| record.ending.is_some()).count();
        let unread = Some(analysis.unexamined()).filter(|count| *count > 0).map(|count| {
            format!(" The rows and plans of {} were never compared.", words::count(count, "case"))
        });
        let all = words::count(experiment.cases().count(), "case");
        sentences.insert(
            0,
            format!("The run is incomplete: it finished {done} of {all}.{}", unread.unwrap_or_default()),
        );
    }
    sentences
}

pub fn about_catalogs(analysis: &Analysis) -> Vec<String> {
    let counted = analysis.footprints.iter().map(|footprint| ddl::sentence(analysis, footprint));
    counted.chain(analysis.run.watch.as_ref().map(live::sentence)).collect()
}

/// Sides of which the same is to be said share a sentence.
fn by_side(analysis: &Analysis) -> Vec<String> {
    let (sides, mut groups) = (&analysis.run.header.experiment.sides, Vec::<(String, Vec<String>)>::new());
    for (side, named) in sides.iter().enumerate().skip(1) {
        let outcome = over_all_cases(analysis, side);
        match groups.iter_mut().find(|(known, _)| *known == outcome) {
            Some((_, names)) => names.push(quoted(&named.name)),
            None => groups.push((outcome, vec![quoted(&named.name)])),
        }
    }
    let sentence = |(outcome, names): (String, Vec<String>)| {
        let verb = if names.len() == 1 { "is" } else { "are each" };
        format!(
            "Against the baseline ({}), {} {verb} {outcome}.",
            quoted(&sides[0].name),
            words::list(&names, "and")
        )
    };
    groups.into_iter().map(sentence).collect()
}

/// "faster in 2 of 3 cases (...) and undecided in 1 of 3 cases".
fn over_all_cases(analysis: &Analysis, side: usize) -> String {
    let (experiment, all) = (&analysis.run.header.experiment, analysis.cases.len());
    let part = |verdict: Verdict| {
        let judged = analysis.cases.iter().filter_map(|case| Some((case, case.comparison(side)?)));
        let found = Vec::from_iter(judged.filter(|(_, comparison)| comparison.verdict == verdict));
        let share = match found.len() {
            0 => return None,
            2 if all == 2 => "in both cases".to_owned(),
            count if count == all => format!("in all {all} cases"),
            count => format!("in {count} of {all} cases"),
        };
        let margin = experiment.method.margin;
        Some(match verdict {
            Verdict::Faster | Verdict::Slower => {
                let slight =
                    found.iter().filter(|(_, it)| it.interval.is_some_and(|it| it.touches(margin))).count();
                let doubt = match slight {
                    0 => String::new(),
                    _ if found.len() == 1 => "; that may still be within the margin".to_owned(),
                    count => format!("; {count} of them may still be within the margin"),
                };
                format!("{} {share} ({}{doubt})", verdict.name(), extent(&found)?)
            }
            Verdict::Same => {
                let is_brief = |(position, case): (usize, &JudgedCase)| {
                    case.comparison(side).is_some_and(|it| it.verdict == verdict)
                        && analysis.has_finding(Code::ShortHorizon, position, side)
                };
                let horizon = match analysis.cases.iter().enumerate().any(is_brief) {
                    true => " (writes were measured too briefly to include checkpoints and autovacuum)",
                    false => "",
                };
                format!("as fast to within {} {share}{horizon}", words::share(margin))
            }
            Verdict::Undecided => {
                let is_open = |position: &usize| {
                    analysis.cases[*position].comparison(side).is_some_and(|it| it.verdict == verdict)
                };
                let ruled_out =
                    undecided::ruled_out(analysis, &Vec::from_iter((0..all).filter(is_open)), side);
                format!(
                    "undecided {share}{}",
                    ruled_out.map(|it| format!(" (which rules out {it})")).unwrap_or_default()
                )
            }
            Verdict::Invalid => format!("invalid {share}"),
        })
    };
    let parts =
        [Verdict::Faster, Verdict::Slower, Verdict::Same, Verdict::Undecided, Verdict::Invalid].map(part);
    words::list(&Vec::from_iter(parts.into_iter().flatten()), "and")
}

/// "from +4.1 % to 2.1 times as fast, most in select-only, 8 clients".
fn extent(found: &[(&JudgedCase, &Comparison)]) -> Option<String> {
    let sized =
        found.iter().filter_map(|(case, it)| Some((it.ratio?.ln().abs(), figures::change(it)?, &case.title)));
    let mut sizes = Vec::from_iter(sized);
    sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
    Some(match &sizes[..] {
        [] => return None,
        [(_, size, title)] => format!("{size} in {title}"),
        [(_, least, _), .., (_, most, title)] => format!("from {least} to {most}, most in {title}"),
    })
}

/// Why a case is invalid, or a side left it.
pub fn troubles(analysis: &Analysis, case: &JudgedCase) -> Vec<String> {
    if let Some(cause) = case.cause_of_invalidity() {
        return vec![format!("{} is invalid: {cause}", case.title)];
    }
    let tell = |dropout: &Dropout| {
        let side = quoted(&analysis.run.header.experiment.sides[dropout.side].name);
        let verb = if dropout.failed { "failed" } else { "timed out" };
        format!("In {}, {side} {verb} at {}", case.title, dropout.cause)
    };
    case.record.dropouts.iter().map(tell).collect()
}

/// Whose figures the published ones are, and how they differ from ours.
pub fn about_the_published(analysis: &Analysis) -> Vec<String> {
    let Some(published) = &analysis.run.header.experiment.published else { return Vec::new() };
    let origin = format!(
        "Published by {}, on {}. pgversus did not measure those figures.",
        published.source, published.hardware
    );
    [origin].into_iter().chain(published.note.clone()).map(|text| words::printable(text.trim())).collect()
}

/// A finding, and those of the same code in other cases. One message stands for all.
pub struct Digest<'a> {
    pub finding: &'a Finding,
    /// "select-only, 4 clients; likewise in 3 more cases", "on 17", or nothing if it concerns the whole run.
    pub scope: Option<String>,
}

/// Those that bear on the verdict, and the others.
pub fn findings<'a>(analysis: &'a Analysis) -> [Vec<Digest<'a>>; 2] {
    let (sides, mut digests) = (&analysis.run.header.experiment.sides, Vec::new());
    let kind = |finding: &'a Finding| {
        // The table of queries says which have another plan.
        let is_of_a_query = finding.case.is_some_and(|case| analysis.cases[case].case.workload.is_a_query());
        let is_its_own =
            finding.code.is_about_statements() && !(is_of_a_query && finding.code == Code::PlanDiffers);
        // These tell of several things, such as a rise or a fall, and only their figures may be passed over.
        let has_kinds = [
            Code::NotSteady,
            Code::ServerWarned,
            Code::Stalled,
            Code::BackgroundWork,
            Code::ResumedAfterTrouble,
        ];
        let gist = match is_its_own {
            true => Some(finding.message.clone()),
            false => has_kinds
                .contains(&finding.code)
                .then(|| finding.message.replace(|c: char| !c.is_alphabetic(), "")),
        };
        (finding.code.name(), &finding.sides, gist)
    };
    let mut cases_of = BTreeMap::<_, Vec<usize>>::new();
    for finding in &analysis.findings {
        let cases = cases_of.entry(kind(finding)).or_default();
        cases.extend(finding.case.filter(|case| cases.last() != Some(case)));
    }
    for finding in &analysis.findings {
        let scope = match (finding.case.filter(|_| analysis.cases.len() > 1), &cases_of[&kind(finding)][..]) {
            // Its message does not name them.
            (None, _) if finding.code == Code::SettingIgnored && finding.sides.len() < sides.len() => {
                Some(format!(
                    "on {}",
                    words::list(&Vec::from_iter(finding.sides.iter().map(|side| &sides[*side].name)), "and")
                ))
            }
            (None, _) => None,
            (Some(position), [first, others @ ..]) if others.len() > 1 => match position == *first {
                true => Some(format!(
                    "{}; likewise in {} more cases",
                    analysis.cases[position].title,
                    others.len()
                )),
                false => continue,
            },
            (Some(position), _) => Some(analysis.cases[position].title.clone()),
        };
        digests.push(Digest { finding, scope });
    }
    digests.into_iter().partition(|digest| !digest.finding.is_minor).into()
}
