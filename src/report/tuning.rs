//! The answer of `tune`: in words, as a configuration file, and as JSON.

use super::effect::{self, Answer, change, size};
use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::Analysis;
use crate::analysis::effect::Effect;
use crate::analysis::safety::Deferred;
use crate::analysis::tuning::{JudgedTuning, TuningOutcome};
use crate::server;
use crate::words::{self, quoted};
use serde_json::{Value, json};

/// By this, a file is known to be one that may be replaced.
pub const FIRST_LINE: &str = "# Written by pgversus tune";
const MOST_NAMED: usize = 3;

fn start(analysis: &Analysis) -> String {
    quoted(&analysis.run.header.experiment.sides[0].name)
}

fn what_is_summed(analysis: &Analysis) -> String {
    match (analysis.cases.len(), analysis.workload_totals().is_empty()) {
        (1, _) => String::new(),
        (_, false) => ", by the workload's total time".to_owned(),
        (cases, true) => format!(", as the geometric mean of {cases} cases"),
    }
}

pub fn answer(analysis: &Analysis, found: &JudgedTuning) -> Answer {
    let (search, lines) = (found.search, words::count(found.lines.len(), "line"));
    let trials = words::count(search.trials.len(), "trial");
    let gain = found.gain.map_or("not known".to_owned(), size);
    let verdict = match &found.outcome {
        TuningOutcome::Proved => format!(
            "With {lines}, {} {}, in fresh rounds{}.",
            start(analysis),
            found.gain.map_or("is faster".to_owned(), |gain| effect::against(gain, "before")),
            what_is_summed(analysis)
        ),
        TuningOutcome::Unfinished => {
            format!("Nothing is proved yet, after {trials}. `pgversus resume {}` goes on.", analysis.run.id)
        }
        TuningOutcome::NothingFound if search.trials.is_empty() && search.left_alone.is_empty() => {
            "Keep what you have. Nothing that was measured points to a setting that is safe to change; --vary tries one all the same.".to_owned()
        }
        TuningOutcome::NothingFound if search.trials.is_empty() => format!(
            "Keep what you have. Nothing was tried, and {} had to be passed over.",
            words::count(search.left_alone.len(), "setting")
        ),
        TuningOutcome::NothingFound => format!("Keep what you have. In {trials}, no setting made {} surely faster.", start(analysis)),
        TuningOutcome::NotProved => format!(
            "Keep what you have. The search favoured {lines}, but in fresh rounds the change was {gain}, which is no sure gain."
        ),
        TuningOutcome::Harmful(harm) => format!("Keep what you have. The search favoured {lines}, but in fresh rounds {harm}."),
    };
    let is_proved = found.outcome == TuningOutcome::Proved;
    let untried = (search.untried > 0 && !search.is_searching)
        .then(|| format!("A larger --budget would try {} more.", words::count(search.untried, "value")));
    let masked = (!is_proved && found.gain.is_some_and(|it| it.is_masked))
        .then(|| "The driver or the rate set the pace, which hides differences.".to_owned());
    let shown = if is_proved { &found.lines[..] } else { &[] };
    let of_each = |show: &dyn Fn(Effect) -> String| {
        Vec::from_iter(shown.iter().map(|(_, effect)| effect.map(show).unwrap_or_default()))
    };
    let whole: f64 = shown.iter().filter_map(|(_, effect)| Some(effect.as_ref()?.ratio.ln().max(0.0))).sum();
    let share = |effect: Effect| match effect.is_sure && effect.ratio > 1.0 {
        true => format!("{} %", (effect.ratio.ln() / whole * 100.0).round()),
        false => "not sure".to_owned(),
    };
    Answer {
        sentences: [warning(found).filter(|_| is_proved), Some(verdict), masked, untried]
            .into_iter()
            .flatten()
            .collect(),
        table: Table::of([
            Column::new("line", shown.iter().map(|(line, _)| format!("{}={}", line.name, line.value))).left(),
            Column::new("adds to the others", of_each(&change)),
            Column::new("95 % interval", of_each(&|effect| effect::interval(effect).unwrap_or_default())),
            Column::new("share", of_each(&share)),
        ]),
        configuration: is_proved
            .then(|| (format!("On top of the settings of {}:", start(analysis)), settings(analysis, found))),
    }
}

fn warning(found: &JudgedTuning) -> Option<String> {
    let named = found
        .slower
        .iter()
        .take(MOST_NAMED)
        .map(|(title, ratio)| format!("{title} ({})", words::speed_difference(*ratio)));
    let more = found
        .slower
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("{more} more"));
    let all = Vec::from_iter(named.chain(more));
    (!all.is_empty()).then(|| format!("The tuned settings slow down {}.", words::list(&all, "and")))
}

fn comment(text: &str) -> String {
    textwrap::indent(&textwrap::fill(&words::printable(text), 96), "# ") + "\n"
}

fn settings(analysis: &Analysis, found: &JudgedTuning) -> String {
    let each = found.lines.iter().map(|(line, effect)| {
        let was =
            analysis.run.header.sides[0].settings.get(&line.name).map(|it| format!("Was {}. ", it.value));
        let adds = effect
            .map(|effect| format!(" With the other lines, it makes this change: {}.", size(effect)))
            .unwrap_or_default();
        let about = comment(&format!("{}Why it was tried: {}.{adds}", was.unwrap_or_default(), line.reason));
        format!("{about}{} = {}\n", line.name, server::quote(&line.value))
    });
    Vec::from_iter(each).join("\n")
}

/// Empty unless the gain is proved.
pub fn file(analysis: &Analysis, found: &JudgedTuning) -> String {
    if found.outcome != TuningOutcome::Proved {
        return String::new();
    }
    let (header, clients) = (&analysis.run.header, analysis.cases[0].case.point.load.clients);
    let buffers = header.sides[0].settings.get("shared_buffers").map_or("?", |it| &it.value);
    let circumstances = format!(
        "The workload was {}, on PostgreSQL {} with {}, and the start had shared_buffers = {buffers}. \
         With {} busy, the server may take {} of memory; more clients take more.",
        words::list(&header.experiment.workload_names(), "and"),
        header.sides[0].build.version,
        words::count(header.machine.cpus, "CPU"),
        words::count(clients, "client"),
        words::bytes(found.search.memory_needed),
    );
    let about = answer(analysis, found).sentences.into_iter().chain([circumstances]).map(|it| comment(&it));
    format!(
        "{FIRST_LINE}, in run {}.\n{}\n{}",
        analysis.run.id,
        String::from_iter(about),
        settings(analysis, found)
    )
}

pub fn sections(analysis: &Analysis) -> Vec<Section> {
    let Some(search) = analysis.run.header.experiment.tuning() else { return Vec::new() };
    let (trials, left_alone) = (search.trials.iter(), &search.left_alone);
    let tried = Table::of([
        Column::new("trial", trials.clone().map(|it| it.label())).left(),
        Column::new("change", trials.clone().map(|it| it.ratio.map(words::speed_change).unwrap_or_default())),
        Column::new("rounds", trials.clone().map(|it| it.rounds.to_string())),
        Column::new("outcome", trials.clone().map(|it| it.outcome_in_words().to_owned())).left(),
        Column::new("why it was tried", trials.map(|it| it.reason.clone())).left(),
    ]);
    let passed_over = Table::of([
        Column::new("setting", left_alone.keys().cloned()).left(),
        Column::new("why it went no further", left_alone.values().cloned()).left(),
    ]);
    let needs_a_mix = analysis.cases.iter().any(|case| case.case.workload.is_a_query())
        && left_alone.keys().any(|name| Deferred::by(name).is_some());
    let caption = if needs_a_mix { "Passed over (queries take -T only with --mix):" } else { "Passed over:" };
    let tables = [("Each against the best so far:".to_owned(), tried), (caption.to_owned(), passed_over)];
    let section = Section {
        title: "The search".to_owned(),
        about: "These figures only guided the search. They come from a few short rounds, and flatter what was taken.".to_owned(),
        tables: tables.into_iter().filter(|(_, table)| !table.is_empty()).collect(),
    };
    Vec::from_iter((!section.tables.is_empty()).then_some(section))
}

pub fn json(found: &JudgedTuning) -> Value {
    let is_proved = found.outcome == TuningOutcome::Proved;
    let lines = found.lines.iter().filter(|_| is_proved);
    let trials = found.search.trials.iter().map(|it| {
        json!({ "name": it.name, "value": it.value, "ratio": it.ratio, "rounds": it.rounds, "outcome": it.outcome_in_words() })
    });
    json!({
        "outcome": match found.outcome {
            TuningOutcome::Proved => "faster",
            TuningOutcome::Unfinished => "unfinished",
            _ => "keep",
        },
        "gain": effect::json(found.gain),
        "settings": Value::from_iter(lines.clone().map(|(line, _)| (line.name.clone(), json!(line.value)))),
        "lines": Value::from_iter(lines.map(|(line, adds)| (line.name.clone(), effect::json(*adds)))),
        "slower": Vec::from_iter(found.slower.iter().map(|(case, ratio)| json!({ "case": case, "ratio": ratio }))),
        "trials": Vec::from_iter(trials),
        "left_alone": found.search.left_alone,
    })
}
