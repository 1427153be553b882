//! Turns a server's log or pg_stat_statements into a folder of queries, each with its values and its calls.

mod form;
mod log;
mod omission;
mod prepared;
mod query_file;
mod repair;
mod secrets;
mod skeleton;
mod source;
mod statements;
mod statistics;
mod tally;
#[cfg(test)]
mod tests;
pub mod tokens;
mod values;

pub use omission::Omission;
pub use skeleton::array_item;
pub use source::CaptureRequest;

use crate::{bad_input, words};
use anyhow::{Context, Result};
use query_file::QueryFile;
use source::SourceContents;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub struct CapturedFolder {
    pub queries: Vec<WrittenQuery>,
    pub left_out: BTreeMap<Omission, u64>,
    /// The one that was taken, if the source names any.
    pub database: Option<String>,
    pub remarks: Vec<String>,
}

pub struct WrittenQuery {
    pub file: String,
    pub calls: u64,
    /// Its calls, times the statements in it.
    pub statement_calls: u64,
    /// Zero if the source has no times.
    pub milliseconds: f64,
    /// In its CSV file.
    pub sets_of_values: usize,
    pub is_drawn: bool,
    pub has_hidden_values: bool,
}

pub fn capture(request: &CaptureRequest, folder: &Path) -> Result<CapturedFolder> {
    let is_new = !folder.exists();
    // The values may be people's data.
    let entries =
        DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| fs::read_dir(folder));
    if entries.map_err(|error| bad_input!("cannot write in {}: {error}", folder.display()))?.next().is_some()
    {
        return Err(bad_input!(
            "{} is not empty, and you may have edited its files\nhint: name a new folder",
            folder.display()
        ));
    }
    fill(request, folder).inspect_err(|_| drop(is_new.then(|| fs::remove_dir(folder))))
}

fn fill(request: &CaptureRequest, folder: &Path) -> Result<CapturedFolder> {
    let SourceContents { mut tally, database, has_users, mut remarks } = source::read(request)?;
    if request.user.is_some() && !has_users {
        return Err(bad_input!(
            "the source does not name users\nhint: leave out --user, or put %u in log_line_prefix"
        ));
    }
    let databases = tally.databases();
    let database = request.database.clone().or(database).or(databases.first().map(|(name, _)| name.clone()));
    let others = databases
        .iter()
        .map(|(name, _)| words::printable(name))
        .filter(|name| Some(name) != database.as_ref());
    let others = Vec::from_iter(others.take(10));
    match &database {
        Some(name) if others.len() == databases.len().min(10) && !others.is_empty() => {
            return Err(bad_input!(
                "no query ran in the database {name}, only in {}\nhint: choose one with --database",
                words::list(&others, "and")
            ));
        }
        Some(_) if databases.is_empty() && request.database.is_some() => {
            remarks.push("The source does not name databases, so --database chose nothing.".to_owned());
        }
        Some(name) if !others.is_empty() && request.database.is_none() => remarks.push(format!(
            "These are the queries of the database {}. --database takes those of {}.",
            words::printable(name),
            words::list(&others, "or")
        )),
        _ => {}
    }
    let (captured, mut queries) = (tally.take_queries(database.as_deref(), request.most_queries), Vec::new());
    if captured.is_empty() {
        let left_out = tally
            .left_out
            .iter()
            .map(|(omission, count)| format!("\n  left out: {}", omission.counted(*count)));
        return Err(bad_input!(
            "no query was found{}\n\
             hint: a log needs log_min_duration_statement = 0 or log_statement = all, and English lc_messages; \
             an export needs a first line with the columns query and calls",
            String::from_iter(left_out)
        ));
    }
    for (number, query) in (1..).zip(&captured) {
        let QueryFile { sql, csv, is_drawn, has_hidden_values } = QueryFile::of(query);
        let mut names = query.statements.iter().map(|form| form.name.as_str()).filter(|it| !it.is_empty());
        let name =
            names.clone().find(|name| *name != "select-set_config").or(names.next()).unwrap_or_default();
        let more = if query.statement_calls() > query.recorded.calls { "-and-more" } else { "" };
        let file = format!("{number:0width$}-{name}{more}.sql", width = captured.len().to_string().len());
        write(&folder.join(&file), &sql)?;
        csv.iter().try_for_each(|csv| write(&folder.join(&file).with_extension("csv"), csv))?;
        queries.push(WrittenQuery {
            file,
            calls: query.recorded.calls,
            statement_calls: query.statement_calls(),
            milliseconds: query.recorded.milliseconds,
            sets_of_values: csv.map_or(0, |_| query.sample.len()),
            is_drawn,
            has_hidden_values,
        });
    }
    Ok(CapturedFolder { queries, left_out: tally.left_out, database, remarks })
}

fn write(path: &Path, text: &str) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
