//! The report for a pull request or a mail. Its tables are padded, so that it reads as plain text too.

use super::table::Table;
use super::{
    circumstances, conclusion, figures, insert_benchmark, plans, sections, sentence, soak, summary, why,
};
use crate::analysis::Analysis;
use crate::words;
use anyhow::Result;

pub fn run(analysis: &Analysis) -> Result<String> {
    let (header, paragraph) = (&analysis.run.header, |text: &String| escape(text));
    let mut blocks = vec![format!("## {}", escape(&summary::title(analysis)))];
    blocks.extend(summary::answer(analysis).iter().map(|sentence| format!("**{}**", escape(sentence))));
    let answer = conclusion::answer(analysis);
    blocks.push(table(&answer.table));
    blocks.extend(answer.configuration.iter().flat_map(|(lead, lines)| [escape(lead), fenced("", lines)]));
    blocks.extend(header.experiment.about.iter().map(paragraph));
    for section in sections::all(analysis) {
        blocks.extend([format!("### {}", escape(&section.title)), escape(&section.about)]);
        blocks.extend(section.tables.iter().flat_map(|(caption, shown)| [escape(caption), table(shown)]));
    }
    match &analysis.cases[..] {
        [] => {}
        _ if analysis.has_only_queries() => {}
        [case] => {
            blocks.push(escape(&format!("{} ({})", case.title, sentence::conditions(analysis, case))));
            blocks.extend(
                [
                    figures::of_case(analysis, case),
                    super::suite::of_scripts(analysis, case),
                    figures::of_commands(analysis, case),
                ]
                .iter()
                .map(table),
            );
            blocks.extend(sentence::method(case).iter().map(paragraph));
        }
        cases => {
            if header.sides.len() > 1 {
                blocks.push(escape(&format!(
                    "Speed against {}, with 95 % intervals:",
                    header.experiment.sides[0].name
                )));
            }
            blocks.extend([figures::relative(analysis), figures::absolute(analysis)].iter().map(table));
            let causes = cases.iter().flat_map(|case| summary::troubles(analysis, case));
            blocks.extend(causes.map(|cause| escape(&cause)));
        }
    }
    if let reasons @ [_, ..] = &reasons(analysis)[..] {
        blocks.extend(["### Why".to_owned()].iter().chain(reasons).cloned());
    }
    if header.experiment.published.is_some() {
        blocks.push("### Published figures".to_owned());
        blocks.extend(summary::about_the_published(analysis).iter().map(paragraph));
        blocks.push(table(&figures::published(analysis)));
    }
    if !analysis.findings.is_empty() {
        let item = |digest: summary::Digest| {
            let scope = digest.scope.map(|scope| format!(" ({})", escape(&scope))).unwrap_or_default();
            format!("- `{}`{scope}: {}", digest.finding.code.name(), escape(&digest.finding.message))
        };
        let [findings, minor] =
            summary::findings(analysis).map(|it| Vec::from_iter(it.into_iter().map(item)).join("\n"));
        blocks.extend(["### Findings".to_owned(), findings]);
        blocks.extend((!minor.is_empty()).then(|| {
            format!("<details><summary>With no bearing on the verdict</summary>\n\n{minor}\n\n</details>")
        }));
    }
    for case in &analysis.cases {
        let tables =
            insert_benchmark::of_step(analysis, case).into_iter().chain(soak::tables(analysis, case));
        let tables = Vec::from_iter(
            tables.filter(|it| !it.is_empty() && !case.record.rounds.is_empty()).map(|it| table(&it)),
        );
        let heading = escape(&format!("{} ({})", case.title, sentence::conditions(analysis, case)));
        blocks.extend((!tables.is_empty()).then(|| format!("### {heading}")).into_iter().chain(tables));
    }
    if analysis.run.watch.is_none() {
        blocks.extend(repetition(analysis)?);
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join("\n\n") + "\n")
}

fn repetition(analysis: &Analysis) -> Result<Vec<String>> {
    let (header, mut blocks) = (&analysis.run.header, Vec::new());
    blocks.push("### To repeat it".to_owned());
    blocks.push(escape(&format!(
        "Run {} of pgversus {}, on {}.",
        analysis.run.id,
        header.pgversus_version,
        circumstances::machine(analysis.run)
    )));
    if let Some(repetition) = circumstances::repetition(header)? {
        blocks.push(format!("Save this as experiment.toml, and run `{}`:", repetition.command));
        blocks.push(fenced("toml", &repetition.file));
        blocks.extend(repetition.notes.iter().map(|note| escape(note)));
    }
    Ok(blocks)
}

fn reasons(analysis: &Analysis) -> Vec<String> {
    let mut blocks = Vec::new();
    for (position, case) in analysis.cases.iter().enumerate().filter(|_| !analysis.has_only_queries()) {
        let scope = if analysis.cases.len() > 1 { format!(", {}", case.title) } else { String::new() };
        let items = why::of_all(analysis, case).into_iter().map(|(side, sentences)| {
            format!("- {}", escape(&format!("{side}{scope}: {}", sentences.join(" "))))
        });
        blocks.extend(Some(Vec::from_iter(items).join("\n")).filter(|list| !list.is_empty()));
        for plan in plans::new_in(analysis, position) {
            let lines = [plan.sql, plan.table].map(|table| {
                let lines = table.padded(|cell, _| words::printable(&cell.text));
                Vec::from_iter(lines.iter().map(|line| line.join("  ").trim_end().to_owned())).join("\n")
            });
            blocks.extend([escape(&format!("Plans of {}", plan.place)), fenced("", &lines.join("\n\n"))]);
        }
        let rows =
            analysis.run.header.rivals_told().flat_map(|side| super::other_rows::of(analysis, case, side));
        blocks.extend(rows.flat_map(|(caption, rows)| [escape(&caption), table(&rows)]));
    }
    blocks
}

fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn table(table: &Table) -> String {
    let mut lines = table.padded(|cell, _| {
        // A plan's depth.
        let text = cell.text.trim_start_matches(' ');
        "\u{a0}".repeat(cell.text.len() - text.len()) + &escape_within_a_line(text)
    });
    let Some(titles) = lines.first() else { return String::new() };
    let rule = |(title, column): (&String, &super::table::Column)| {
        let dashes = "-".repeat(console::measure_text_width(title).max(2) - 1);
        if column.is_left { dashes + "-" } else { dashes + ":" }
    };
    lines.insert(1, titles.iter().zip(&table.columns).map(rule).collect());
    Vec::from_iter(lines.iter().map(|line| format!("| {} |", line.join(" | ")))).join("\n")
}

/// For text that may begin a line, where it could open a list or a heading.
fn escape(text: &str) -> String {
    let mut text = escape_within_a_line(text.trim());
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(0);
    let opens_a_list = text[digits..].starts_with(". ") || text[digits..].starts_with(") ");
    if (digits > 0 && opens_a_list) || text.starts_with(['-', '+', '=']) {
        text.insert(digits, '\\');
    }
    text
}

fn escape_within_a_line(text: &str) -> String {
    let characters = Vec::from_iter(words::printable(text).chars());
    let mut escaped = String::new();
    for (index, character) in characters.iter().enumerate() {
        let is_letter = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
        // Inside a word an underscore means nothing, and settings are full of them.
        let is_harmless = *character == '_' && is_letter(index.wrapping_sub(1)) && is_letter(index + 1);
        escaped.extend(("\\`*_[]<>|&~#$".contains(*character) && !is_harmless).then_some('\\'));
        escaped.push(*character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_plain_names_stay_readable() {
        assert_eq!(escape("<b>|*x*\n# [a](b) _c_"), r"\<b\>\|\*x\* \# \[a\](b) \_c\_");
        assert_eq!(
            ["1. a", "- a", "17.2 work_mem=4MB"].map(escape),
            [r"1\. a", r"\- a", "17.2 work_mem=4MB"]
        );
    }
}
