//! Query files, and the CSV files beside them that hold their parameters.

use crate::experiment::{Files, ParameterFile, Query, QueryNotes, ScriptSource};
use crate::script::{self, Names};
use crate::{bad_input, words};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_MISTAKES_SHOWN: usize = 20;

pub const MOST_QUERIES: usize = 1000;

/// `name` is one file, or a folder with any depth of them. Each is named by its path within that.
pub fn read_all(name: &str, files: &Files) -> Result<Vec<ScriptSource>> {
    let (top, mut paths) = (files.path(name), Vec::new());
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in
        walkdir::WalkDir::new(&top).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = entry.map_err(|error| bad_input!("cannot read the queries in {name}: {error}"))?;
        if entry.file_type().is_file() && (entry.depth() == 0 || ends_in(entry.path(), "sql")) {
            paths.push(entry.into_path());
        }
        if paths.len() > MOST_QUERIES {
            return Err(bad_input!(
                "{name} has more than {MOST_QUERIES} queries\nhint: take one part at a time"
            ));
        }
    }
    if paths.is_empty() {
        return Err(bad_input!("{name} has no .sql file\nhint: save each query as a file of its own"));
    }
    let folder = if top.is_dir() { &top } else { top.parent().unwrap_or(&top) };
    let (mut sources, mut mistakes) = (Vec::new(), Vec::new());
    for path in &paths {
        match read(path, path.strip_prefix(folder).unwrap_or(path), files) {
            Ok(source) => sources.push(source),
            Err(error) => mistakes.push(format!("{error:#}")),
        }
    }
    mistakes.truncate(MOST_MISTAKES_SHOWN);
    if mistakes.is_empty() { Ok(sources) } else { Err(bad_input!("{}", mistakes.join("\n"))) }
}

fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

fn read(path: &Path, name: &Path, files: &Files) -> Result<ScriptSource> {
    let shown = path.to_string_lossy();
    let text = Files::default().sql(&shown, script::MAX_SCRIPT_BYTES)?;
    let notes = QueryNotes::of(&text).map_err(|line| {
        bad_input!("{shown}:{line}: this figure cannot be read\nhint: write it as 1200 or 2.5, with no mark for thousands")
    })?;
    let query = Query { notes, ..Query::default() };
    let mut source =
        ScriptSource { name: shown.to_string(), text, query: Some(query.clone()), ..ScriptSource::default() };
    let compared = source.parse(&mut Names::new()).map_err(|error| bad_input!("{error}"))?.compared_columns();
    let parameters = parameter_file(path)?;
    files.named.borrow_mut().extend([path.to_owned()].into_iter().chain(parameters.clone()));
    match (compared.len(), parameters) {
        (0, None) => {}
        (0, Some(file)) => {
            return Err(bad_input!(
                "{} lies beside {shown}, which has no parameter\nhint: write $1, $2 and so on where its columns go",
                file.display()
            ));
        }
        (_, None) if notes.is_drawn => {}
        (wanted, None) => {
            return Err(bad_input!(
                "{shown} has {}, and no values for that\nhint: save them as {}, with a column for each; or begin the file with `{}`",
                words::count(wanted, "parameter"),
                path.with_extension("csv").display(),
                QueryNotes::DRAWN
            ));
        }
        (_, Some(file)) => {
            let (file, checksum) = ParameterFile::check(file, compared)?;
            source.query =
                Some(Query { parameters_sha256: Some(checksum), parameters: Some(Arc::new(file)), ..query });
        }
    }
    Ok(ScriptSource { name: name.to_string_lossy().into_owned(), ..source })
}

/// In any letter case.
fn parameter_file(query: &Path) -> Result<Option<PathBuf>> {
    let exact = query.with_extension("csv");
    if exact.is_file() {
        return Ok(Some(exact));
    }
    let is_meant = |path: &PathBuf| {
        path.file_name().zip(exact.file_name()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    let neighbours = std::fs::read_dir(std::path::absolute(query)?.with_file_name(""))?;
    Ok(neighbours.flatten().map(|entry| query.with_file_name(entry.file_name())).find(is_meant))
}
