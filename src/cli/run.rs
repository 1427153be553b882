//! `pgversus run` and `pgversus recipes`: experiments from files, and those that are built in.

use super::choices::Choices;
use super::command::{Exit, print, print_json};
use super::measure;
use super::outputs::Outputs;
use crate::experiment::description::{Description, List, SideEntry};
use crate::experiment::{Files, is_a_plain_file};
use crate::report::table::{Column, Table};
use crate::{bad_input, progress, report, words};
use anyhow::Result;
use serde_json::json;
use std::path::{Path, PathBuf};

const RECIPES: [(&str, &str); 7] = [
    ("txid-scalability", include_str!("../../recipes/txid-scalability.toml")),
    ("jit-memory", include_str!("../../recipes/jit-memory.toml")),
    ("insert-benchmark", include_str!("../../recipes/insert-benchmark.toml")),
    ("snapshot-scalability", include_str!("../../recipes/snapshot-scalability.toml")),
    ("analyze-prefetch", include_str!("../../recipes/analyze-prefetch.toml")),
    ("catalog-bloat", include_str!("../../recipes/catalog-bloat.toml")),
    ("tuning-and-compression", include_str!("../../recipes/tuning-and-compression.toml")),
];

const EXAMPLES: &str = "\
Examples:
  pgversus run study.toml --html report.html
  pgversus run analyze-prefetch                       a recipe; `pgversus recipes` lists them
  pgversus run analyze-prefetch --size full --dry-run
  pgversus run txid-scalability 17 18                 with other sides

Flags replace what the file says. `pgversus compare ... --print-experiment` writes a first file.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct RunArguments {
    /// An experiment file (- is standard input), or the name of a recipe
    #[arg(value_name = "FILE|RECIPE")]
    experiment: String,
    /// Sides in place of the experiment's own
    #[arg(value_name = "SIDE")]
    sides: Vec<String>,
    /// One more side
    #[arg(long, value_name = "SIDE")]
    add_side: Vec<String>,
    /// One of the experiment's sizes. A recipe has quick and full [default: quick]
    #[arg(long)]
    size: Option<String>,
    /// For the sides whose storage is in {folder}. Without it, they are left out
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Let the file run programs
    #[arg(long)]
    allow_shell: bool,

    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    limits: super::soak::Limits,
    #[command(flatten)]
    outputs: Outputs,
}

impl RunArguments {
    pub(super) fn execute(self, json: bool) -> Result<Exit> {
        let path = Path::new(if self.experiment == "-" { "/dev/stdin" } else { &self.experiment });
        let size = self.size.as_deref();
        // A recipe's name always means the recipe, whose commands are trusted. ./NAME is a file.
        let (mut description, is_built_in) = match recipe(&self.experiment) {
            Ok((name, text)) => (Description::parse(name, text.as_bytes(), size)?, true),
            Err(error) if !path.exists() && !self.experiment.contains(['.', '/']) => return Err(error),
            Err(_) => (Description::read(path, size)?, false),
        };
        if !self.sides.is_empty() {
            description.sides = None;
        }
        let folder = self.folder.as_ref().map(std::path::absolute).transpose()?;
        for name in
            description.fill_in_folder(folder.as_ref().map(|folder| folder.to_string_lossy()).as_deref())?
        {
            progress::note(&format!("Leaving out {}, which needs --folder", words::printable(&name)));
        }
        let given = self.sides.into_iter().chain(self.add_side).map(SideEntry::Argument);
        description.sides = List::of(List::items(&description.sides).iter().cloned().chain(given));
        self.choices.apply(&mut description)?;
        self.limits.apply(&mut description);

        // A pipe has no folder of its own.
        let folder = path.parent().filter(|_| is_a_plain_file(path)).unwrap_or(Path::new(""));
        let files = Files { folder: folder.to_owned(), allow_shell: self.allow_shell, ..Files::default() };
        let experiment = description.resolve(files, is_built_in, self.choices.allow_writes)?;
        measure::execute(experiment, None, &description, &self.choices, &self.outputs, json)
    }
}

fn recipe(name: &str) -> Result<(&'static str, &'static str)> {
    RECIPES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let hint = match words::closest(name, RECIPES.map(|(known, _)| known)) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("the recipes are {}", words::list(&RECIPES.map(|(known, _)| known), "and")),
        };
        bad_input!("there is no recipe or file `{name}`\nhint: {hint}")
    })
}

/// Lists them, or prints one.
pub fn recipes(name: Option<&str>, json: bool) -> Result<()> {
    let mut listed = Vec::new();
    for (name, text) in name.map_or(Ok(RECIPES.to_vec()), |name| recipe(name).map(|found| vec![found]))? {
        listed.push((name, Description::parse(name, text.as_bytes(), None)?.title.unwrap_or_default(), text));
    }
    if json {
        let recipes =
            listed.iter().map(|(name, title, text)| json!({ "name": name, "title": title, "file": text }));
        return print_json(&json!({ "format": report::json::FORMAT, "recipes": Vec::from_iter(recipes) }));
    }
    match &listed[..] {
        [(_, _, text)] => print(text),
        _ => print(&report::terminal::table(&Table::of([
            Column::new("recipe", listed.iter().map(|(name, ..)| name.to_string())).left(),
            Column::new("what it asks", listed.iter().map(|(_, title, _)| title.clone())).left(),
        ]))),
    }
}
