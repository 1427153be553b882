//! Query files, and the CSV files beside them that hold their parameters.

use crate::error::all_of;
use crate::experiment::{Files, ParameterFile, Query, QueryNotes, ScriptSource};
use crate::script::{self, Names};
use crate::{bad_input, words};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn read_all(name: &str, files: &Files) -> Result<Vec<ScriptSource>> {
    let (all, mut sources) = (files.queries(name)?, Vec::new());
    all_of(all.iter().map(|(path, name)| {
        read(path, name, files).map(|source| sources.push(source)).map_err(|error| bad_input!("{error:#}"))
    }))?;
    Ok(sources)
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
