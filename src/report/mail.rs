//! A summary in 72 columns of plain text, for a mailing list.

use super::{circumstances, figures, sentence, summary, why};
use crate::analysis::{Analysis, JudgedCase};
use crate::store::Totals;
use crate::words;
use anyhow::Result;

const WIDTH: usize = 72;

pub fn run(analysis: &Analysis) -> Result<String> {
    let (header, mut blocks) = (&analysis.run.header, vec![wrap(&summary::title(analysis), "", "")]);
    blocks.extend(summary::answer(analysis).iter().map(|sentence| wrap(sentence, "", "")));
    let sides =
        header.experiment.sides.iter().zip(&header.sides).enumerate().map(|(index, (side, record))| {
            let build = &record.build;
            let facts = [
                Some(format!("PostgreSQL {}", build.version)),
                build.source.clone(),
                crate::analysis::compiler(&record.banner),
            ];
            let flags = side.compilation.configure.iter().chain(&side.compilation.cflags);
            let settings = header
                .experiment
                .settings_of(side)
                .values
                .into_iter()
                .map(|(name, value)| format!("{name}={value}"));
            let facts = facts
                .into_iter()
                .flatten()
                .chain(build.changes.iter().chain(&build.extensions).chain(flags).cloned());
            wrap(
                &format!("{} ({})", side.name, Vec::from_iter(facts.chain(settings)).join(", ")),
                &format!("[{}] ", index + 1),
                "    ",
            )
        });
    blocks.push(Vec::from_iter(sides).join("\n"));
    blocks.extend(analysis.cases.iter().map(|case| of_case(analysis, case)));
    let findings = summary::findings(analysis).into_iter().flatten();
    blocks.extend(
        findings.map(|it| wrap(&format!("{}: {}", it.finding.code.name(), it.finding.message), "* ", "  ")),
    );
    let origin = format!(
        "Measured with pgversus {} on {}.",
        header.pgversus_version,
        circumstances::machine(analysis.run)
    );
    blocks.push(wrap(&format!("{origin} The ranges are 95 % intervals."), "", ""));
    Ok(blocks.join("\n\n") + "\n")
}

/// Sides go by their numbers, so that long names cannot break the columns.
fn of_case(analysis: &Analysis, case: &JudgedCase) -> String {
    let mut lines = vec![wrap(&format!("{} ({})", case.title, sentence::conditions(analysis, case)), "", "")];
    for side in 0..analysis.run.header.sides.len() {
        let speed = case
            .record
            .value(side, Totals::speed)
            .filter(|speed| *speed > 0.0 && case.cause_of_invalidity().is_none());
        let comparison = case.comparison(side);
        let line = format!(
            "  [{}] {:>12} {:>18} {:>20}  {}",
            side + 1,
            plain(&speed.map_or(figures::NO_FIGURE.into(), |speed| figures::speed(case, speed))),
            comparison.and_then(figures::change).unwrap_or_default(),
            comparison.and_then(figures::interval).unwrap_or_default(),
            comparison.map_or("", |it| it.verdict.name())
        );
        lines.push(textwrap::fill(line.trim_end(), WIDTH));
    }
    let reasons = why::of_all(analysis, case)
        .into_iter()
        .map(|(side, sentences)| format!("{side}: {}", sentences.join(" ")));
    let notes = summary::troubles(analysis, case).into_iter().chain(reasons).chain(sentence::method(case));
    lines.extend(notes.map(|note| wrap(&note, "  ", "  ")));
    lines.join("\n")
}

/// Our own signs that are not ASCII.
fn plain(text: &str) -> String {
    words::printable(text).replace("µs", "us").replace('±', "+-")
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
    let text = plain(text).replace(" %", "\u{a0}%");
    textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)).replace('\u{a0}', " ")
}
