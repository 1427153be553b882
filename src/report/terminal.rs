//! The report for a terminal or a pipe. `console` drops the colours for pipes and NO_COLOR.

use super::table::{Cell, Column, Table, bars};
use super::{conclusion, figures, gate, insert_benchmark, plans, sentence, soak, summary, why, workload};
use crate::analysis::{Analysis, JudgedCase, Moment, Verdict};
use crate::experiment::insert_benchmark::Phase;
use crate::report::sections;
use crate::words;
use console::{Term, style};
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const WIDEST_TEXT: usize = 100;
/// From this many cases, a summary follows them.
const MANY_CASES: usize = 3;
const MOST_STEPS_TOLD: usize = 2;

pub fn run(analysis: &Analysis) -> String {
    // Trouble in one step of the Insert Benchmark is that of all.
    let repeats_trouble = |case: &JudgedCase| {
        case.cause_of_invalidity().is_some()
            && case.case.workload.step().is_some_and(|step| step.phase != Phase::Load)
    };
    let is_told_by_the_matrix = |case: &JudgedCase| {
        let is_sound = case.cause_of_invalidity().is_none() && case.record.dropouts.is_empty();
        is_sound && case.case.workload.is_a_suite_step() && analysis.cases.len() > MOST_STEPS_TOLD
    };
    // The answer of a search comes last, and the tables of its queries or steps tell the rest.
    let is_summed_up = analysis.run.header.experiment.inquiry.is_some() && analysis.cases.len() > 1;
    let bold = |sentences: Vec<String>| {
        String::from_iter(sentences.iter().map(|it| format!("{}\n", style(wrap(it, "")).bold())))
    };
    let cases = analysis
        .cases
        .iter()
        .enumerate()
        .filter(|(_, case)| !repeats_trouble(case) && !is_told_by_the_matrix(case) && !is_summed_up);
    let mut text = match analysis.has_only_queries() {
        true => format!("\n{}", bold(summary::outcome(analysis))),
        false => cases.map(|(position, _)| of_case(analysis, position)).collect(),
    };
    if !analysis.has_only_queries() {
        text.extend(
            workload::about_the_planned(analysis).map(|sentence| format!("\n{}", bold(vec![sentence]))),
        );
    }
    text.extend(analysis.run.header.experiment.insert_benchmark().is_none().then(|| sections(analysis)));
    let [findings, minor] = summary::findings(analysis);
    for summary::Digest { finding, scope } in findings {
        let scope = scope.map(|scope| format!(" ({})", words::printable(&scope))).unwrap_or_default();
        text +=
            &format!("\n{}{scope}\n{}\n", style(finding.code.name()).yellow(), wrap(&finding.message, "  "));
    }
    if !minor.is_empty() {
        let codes = Vec::from_iter(BTreeSet::from_iter(minor.iter().map(|it| it.finding.code.name())));
        let (count, id) = (words::count(minor.len(), "finding"), &analysis.run.id);
        let folded = format!(
            "Left out here: {count} with no bearing on the verdict ({}). `pgversus report {id} --text` has all.",
            codes.join(", ")
        );
        text += &format!("\n{}\n", style(wrap(&folded, "")).dim());
    }
    if let about @ [_, ..] = &summary::about_the_published(analysis)[..] {
        text += &format!("\n{}\n\n{}", wrap(&about.join(" "), ""), table(&figures::published(analysis)));
    }
    // The Insert Benchmark's tables sum up its steps, and so come last.
    text.extend(analysis.run.header.experiment.insert_benchmark().map(|_| sections(analysis)));
    if (analysis.cases.len() >= MANY_CASES && !is_summed_up)
        || analysis.run.header.experiment.published.is_some()
    {
        let all = match figures::absolute(analysis) {
            _ if analysis.cases.iter().all(|case| case.record.is_a_soak()) => Table::default(),
            all if all.is_empty() || analysis.run.header.sides.len() == 1 => all,
            _ => figures::relative(analysis),
        };
        text += &format!("\n{}\n\n", style(summary::title(analysis)).bold());
        text.extend((!all.is_empty()).then(|| table(&all) + "\n"));
        text += &bold(summary::outcome(analysis));
    } else if let sentences @ [_, ..] = &summary::about_catalogs(analysis)[..] {
        text += &format!("\n{}", bold(sentences.to_vec()));
    } else if !analysis.has_only_queries() {
        text.extend(super::cure::sentences(analysis).into_iter().map(|it| format!("\n{}", bold(vec![it]))));
        text.extend(super::suite::notice(analysis).map(|notice| format!("\n{}\n", wrap(&notice, ""))));
    }
    text += &answer_of_a_search(analysis);
    // The last lines of a log are those that get read.
    let last = summary::about_shards(analysis).into_iter().chain(gate::sentence(analysis));
    text.extend(last.map(|sentence| format!("\n{}", bold(vec![sentence]))));
    let run = analysis.run;
    if run.id.is_empty() {
        return text;
    }
    let state = match (run.complete, run.merged.is_some() || run.watch.is_some()) {
        (true, _) => String::new(),
        (false, true) => ", which is incomplete".to_owned(),
        (false, false) => format!(", which is incomplete. `pgversus resume {}` continues it", run.id),
    };
    text + &format!("\n{}\n", style(format!("Stored as run {}{state}.", run.id)).dim())
}

fn sections(analysis: &Analysis) -> String {
    let mut text = String::new();
    for section in sections::all(analysis) {
        text += &format!("\n{}\n", style(words::printable(&section.title)).bold());
        text.extend(
            (!section.about.is_empty()).then(|| format!("{}\n", style(wrap(&section.about, "")).dim())),
        );
        text.extend(section.tables.iter().map(|(caption, shown)| {
            format!("\n{}\n{}", wrap(caption, ""), table(shown)).replacen(
                "\n\n",
                "\n",
                usize::from(caption.is_empty()),
            )
        }));
    }
    text
}

fn of_case(analysis: &Analysis, position: usize) -> String {
    let case = &analysis.cases[position];
    let conditions = format!("({})", sentence::conditions(analysis, case));
    let mut text = format!("\n{} {}\n\n", style(&case.title).bold(), style(conditions).dim());
    let tables = [
        figures::of_case(analysis, case),
        super::suite::of_scripts(analysis, case),
        figures::of_commands(analysis, case),
    ]
    .into_iter();
    let tables = tables
        .chain(insert_benchmark::of_step(analysis, case))
        .chain([courses(analysis, case)])
        .chain(soak::tables(analysis, case));
    text.extend(
        tables
            .filter(|shown| !shown.is_empty() && !case.record.rounds.is_empty())
            .map(|it| table(&it) + "\n"),
    );
    // A search's other sides are there for its conclusion. A lone side's one sentence is about itself.
    let told = if analysis.run.header.experiment.inquiry.is_some() { 1 } else { usize::MAX };
    let first = usize::from(!case.comparisons.is_empty());
    for (side, verdict) in (first..).zip(sentence::verdicts(analysis, position)).take(told) {
        // A soak's later sentences are not about speed.
        let reasons = if side <= case.comparisons.len() { why::of(analysis, case, side) } else { Vec::new() };
        // Over ten steps, the tables are enough for what needs no explaining.
        if case.case.workload.step().is_none() || case.cause_of_invalidity().is_some() || !reasons.is_empty()
        {
            text += &format!("{}\n", style(wrap(&verdict, "")).bold());
            text.extend(reasons.iter().map(|sentence| wrap(sentence, "  ") + "\n"));
        }
    }
    if let Some(method) = sentence::method(case) {
        text += &format!("{}\n", style(wrap(&method, "")).dim());
    }
    for plan in plans::new_in(analysis, position) {
        let heading = style(format!("Plans of {}", plan.place)).bold();
        text += &format!("\n{heading}\n{}\n{}", table(&plan.sql), table(&plan.table));
    }
    for (caption, rows) in
        analysis.run.header.rivals_told().flat_map(|side| super::other_rows::of(analysis, case, side))
    {
        text += &format!("\n{}\n{}", wrap(&caption, ""), table(&rows));
    }
    text.trim_end_matches('\n').to_owned() + "\n"
}

/// It comes last, where the eye lands.
fn answer_of_a_search(analysis: &Analysis) -> String {
    let answer = conclusion::answer(analysis);
    let blocks = [
        answer.sentences.iter().map(|sentence| format!("{}\n", style(wrap(sentence, "")).bold())).collect(),
        table(&answer.table),
        answer
            .configuration
            .map(|(lead, lines)| format!("{}\n\n{}", wrap(&lead, ""), textwrap::indent(&lines, "  ")))
            .unwrap_or_default(),
    ];
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("\n{block}")).collect()
}

/// For a step of a sequence and for a soak, each side's throughput over time. The bars start at zero.
fn courses(analysis: &Analysis, case: &JudgedCase) -> Table {
    const WIDEST: usize = 40;
    let is_wanted = case.case.workload.in_sequence || case.record.is_a_soak();
    let sides = analysis.run.header.experiment.sides.iter().filter(|_| is_wanted);
    let steps = |course: Vec<Moment>| {
        let mean =
            |moments: &[Moment]| moments.iter().map(|moment| moment.rate).sum::<f64>() / moments.len() as f64;
        Vec::from_iter(course.chunks(course.len().div_ceil(WIDEST).max(1)).map(mean))
    };
    let lines = Vec::from_iter(
        sides
            .enumerate()
            .map(|(side, named)| (&named.name, steps(case.course(side))))
            .filter(|(_, rates)| !rates.is_empty()),
    );
    let highest =
        lines.iter().flat_map(|(_, rates)| rates).fold(f64::MIN_POSITIVE, |most, rate| rate.max(most));
    let figure =
        |rate: Option<&f64>| rate.map(|rate| format!("{}/s", words::figure(*rate))).unwrap_or_default();
    Table::of([
        Column::new("side", lines.iter().map(|(name, _)| name.to_string())).left(),
        Column::new("at first", lines.iter().map(|(_, rates)| figure(rates.first()))),
        Column::new("throughput over time", lines.iter().map(|(_, rates)| bars(rates, highest, WIDEST)))
            .left(),
        Column::new("at last", lines.iter().map(|(_, rates)| figure(rates.last()))),
    ])
}

pub fn table(table: &Table) -> String {
    let show = |cell: &Cell, is_title| {
        let text = style(words::printable(&cell.text));
        match cell.verdict {
            _ if is_title || cell.is_dim => text.dim(),
            Some(Verdict::Faster) => text.green(),
            Some(Verdict::Slower | Verdict::Invalid) => text.red(),
            Some(Verdict::Undecided) => text.yellow(),
            Some(Verdict::Same) | None => text,
        }
        .to_string()
    };
    table.padded(show).iter().map(|line| format!("  {}\n", line.join("  ").trim_end())).collect()
}

/// Spells out every control code but the colours that we may have added.
pub fn with_styles_alone(text: &str) -> String {
    static STYLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[(?:[0-2]|3[0-7])m").expect("the pattern is fixed, and tested"));
    let (mut shown, mut copied) = (String::new(), 0);
    for style in STYLE.find_iter(text).filter(|_| console::colors_enabled()) {
        shown.extend([&words::without_control_codes(&text[copied..style.start()]), style.as_str()]);
        copied = style.end();
    }
    shown + &words::without_control_codes(&text[copied..])
}

/// Only a terminal gets line breaks: in a pipe, a sentence stays on one line for grep.
pub fn wrap(text: &str, indent: &str) -> String {
    let width =
        Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| WIDEST_TEXT.min(columns.into()));
    // A number stays on the line with its percent sign.
    let text = words::without_control_codes(text).replace(" %", "\u{a0}%");
    let options = textwrap::Options::new(width).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)).replace('\u{a0}', " ")
}
