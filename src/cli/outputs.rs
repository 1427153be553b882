//! Where a run's reports go.

use super::command::{Exit, print, print_json};
use crate::analysis::inquiry::Conclusion;
use crate::analysis::{Analysis, Decision};
use crate::error::all_of;
use crate::store::{Run, Store, Unstored};
use crate::{bad_input, progress, report};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

type Render = fn(&Analysis) -> Result<String>;

#[derive(clap::Args)]
pub struct Outputs {
    /// Write the report as one page that works offline
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Write the report for a pull request; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    markdown: Option<PathBuf>,
    /// Write a summary in 72 columns, for a mailing list; alone or with -, to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-", help_heading = "Output",
          value_parser = neither_side_nor_run)]
    text: Option<PathBuf>,
    /// Write the raw rounds; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    csv: Option<PathBuf>,
    /// Write all that was measured, for `merge` on another machine
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    export: Option<PathBuf>,
}

impl Outputs {
    fn each(&self) -> impl Iterator<Item = (&Path, Render)> {
        let all: [(_, Render); 4] = [
            (&self.text, report::mail::run),
            (&self.html, report::html::run),
            (&self.markdown, report::markdown::run),
            (&self.csv, report::csv::rounds),
        ];
        all.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    /// Refuses now what would fail after the measuring, or replace one of the `inputs`. No file is changed.
    pub fn check(&self, json: bool, inputs: &[PathBuf]) -> Result<()> {
        self.check_names(json, inputs).and_then(|()| self.check_writable())
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.each().map(|(path, _)| path).chain(self.export.as_deref())
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        all_of(self.paths().map(probe))
    }

    pub(super) fn check_names(&self, json: bool, inputs: &[PathBuf]) -> Result<()> {
        let mut taken = Vec::from_iter(json.then(|| std::path::absolute("-")).transpose()?);
        if self.export.as_ref().is_some_and(|path| path == "-" || (path.exists() && !path.is_file())) {
            return Err(bad_input!("--export needs a plain file"));
        }
        for path in self.paths() {
            let full = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            if taken.contains(&full) {
                return Err(bad_input!(
                    "two outputs would go to {}\nhint: give each a file of its own",
                    path.display()
                ));
            }
            if inputs.contains(&full) || is_an_input(path, self.export.as_deref() == Some(path)) {
                return Err(bad_input!(
                    "{} looks like one of your inputs, and is not overwritten with a report",
                    path.display()
                ));
            }
            taken.push(full);
        }
        Ok(())
    }

    pub(super) fn show(
        &self,
        store: &Store,
        run: &mut Run,
        unstored: &mut Unstored,
        json: bool,
    ) -> Result<Exit> {
        let exported =
            self.export.as_deref().map_or(Ok(()), |path| written(path, &run.id, store.export(&run.id, path)));
        let to_stdout = self.each().find(|(path, _)| *path == "-");
        // Only the terminal gets the user's rows, unless they asked to keep them.
        let with_rows = (to_stdout.is_none() && !json && !unstored.is_empty())
            .then(|| unstored.lend_to(run, |run| Analysis::of(run).map(|it| report::terminal::run(&it))));
        let analysis = Analysis::of(run)?;
        let printed = match with_rows.or_else(|| to_stdout.map(|(_, render)| render(&analysis))) {
            Some(text) => text.and_then(|text| print(&text)),
            None if json => print_json(&report::json::run(&analysis)),
            None => print(&report::terminal::run(&analysis)),
        };
        all_of([exported, printed.context("cannot write to standard output"), self.write(&analysis)])?;
        Ok(match analysis.ruling().map(|ruling| ruling.decision) {
            Some(Decision::Fail) => Exit::GateFailed,
            _ if analysis.has_invalid_case() => Exit::Failed,
            Some(Decision::Undecided) => Exit::GateUndecided,
            Some(Decision::Pass) | None => Exit::Done,
        })
    }

    /// Those that go to files.
    pub(super) fn write(&self, analysis: &Analysis) -> Result<()> {
        all_of(self.each().filter(|(path, _)| *path != "-").map(|(path, render)| {
            written(path, &analysis.run.id, render(analysis).and_then(|text| Ok(fs::write(path, text)?)))
        }))
    }
}

/// Tells how writing a file of that run went.
fn written(path: &Path, run: &str, outcome: Result<()>) -> Result<()> {
    outcome.map(|()| progress::note(&format!("Wrote {}", path.display()))).with_context(|| match run {
        "" => format!("{} cannot be written", path.display()),
        id => format!("run {id} is stored, but {} cannot be written", path.display()),
    })
}

fn probe(path: &Path) -> Result<()> {
    let probe = match path.metadata() {
        _ if path == "-" => Ok(()),
        Ok(found) if found.is_file() || found.is_dir() => File::options().append(true).open(path).map(drop),
        // Opening a pipe would wait for its reader, and closing it would end that.
        Ok(_) => Ok(()),
        Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    probe.map_err(|error| {
        bad_input!(
            "cannot write {}: {error}\nhint: name a file in a folder that exists, and that you can write to",
            path.display()
        )
    })
}

/// A configuration that we did not write may be the one that a server runs on.
pub(super) fn check_tuned_file(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    let is_ours = |text: String| text.is_empty() || text.starts_with(report::tuning::FIRST_LINE);
    let is_read = path.canonicalize().is_ok_and(|full| inputs.contains(&full));
    if path.is_file() && (is_read || !fs::read_to_string(path).is_ok_and(is_ours)) {
        let why = if is_read { "is one of this run's inputs" } else { "was not written by tune" };
        return Err(bad_input!(
            "{} {why}, and is not overwritten\nhint: name another file with -o",
            path.display()
        ));
    }
    probe(path)
}

/// Of a finished `tune`.
pub(super) fn write_tuned_file(run: &Run) -> Result<()> {
    let Some(tuning) = run.header.experiment.tuning().filter(|_| run.complete) else { return Ok(()) };
    let (analysis, path) = (Analysis::of(run)?, &tuning.wishes.output);
    let Some(Conclusion::Tuning(found)) = analysis.conclusion() else { return Ok(()) };
    let text = report::tuning::file(&analysis, &found);
    check_tuned_file(path, &[])?;
    fs::write(path, &text)
        .with_context(|| format!("run {} is stored, but {} cannot be written", run.id, path.display()))?;
    progress::note(&format!(
        "Wrote {}{}",
        path.display(),
        if text.is_empty() { ", which is empty" } else { "" }
    ));
    Ok(())
}

/// As when a report's name is forgotten before a list of files. An export may replace an earlier one.
fn is_an_input(path: &Path, is_the_export: bool) -> bool {
    const ENDINGS: [&str; 7] = ["toml", "sql", "conf", "dump", "patch", "diff", "sqlite"];
    let is_a_share = || {
        let mut start = [0; 6];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"SQLite"
    };
    let has_their_ending =
        path.extension().is_some_and(|ending| ENDINGS.iter().any(|input| ending.eq_ignore_ascii_case(input)));
    path.is_file() && (has_their_ending || (!is_the_export && is_a_share()))
}

/// A flag whose file is optional would swallow the argument after it.
fn neither_side_nor_run(word: &str) -> Result<PathBuf, String> {
    let first = word.split(' ').next().unwrap_or_default();
    let is_a_number = first.starts_with(|c: char| c.is_ascii_digit()) && !first.contains(char::is_alphabetic);
    match is_a_number || first.contains(':') || word.eq_ignore_ascii_case("last") || Path::new(first).is_dir()
    {
        true => Err("that looks like a side or a run, not a file to write; put --text after it".to_owned()),
        false => Ok(word.into()),
    }
}
