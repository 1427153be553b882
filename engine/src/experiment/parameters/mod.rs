//! A query's parameters, from CSV as people, spreadsheets and psql save it.
//!
//! A file is read twice. Before any work, its shape is checked and only its checksums are kept. Its values are read
//! once a server has told the parameters' types, since only those tell a date from a version such as `1.10.12`.

mod column;
mod date;
mod dialect;
mod lines;
mod mistake;
mod number;
mod table;

/// Of the rows as a JSON array of arrays. Stored runs hold it, and resume only if it stays the same.
pub fn checksum(text: &str, compared: &[Option<String>]) -> Result<String, Mistake> {
    let table = CsvTable::find(text, compared, &[])?;
    let (mut hasher, mut json, mut before_row) = (Sha256::new(), Vec::new(), b'[');
    table.each_row(|_, cells| {
        json.push(std::mem::replace(&mut before_row, b','));
        for (index, place) in table.places.iter().enumerate() {
            json.push(if index == 0 { b'[' } else { b',' });
            // Writing to memory cannot fail.
            let _ = serde_json::to_writer(&mut json, &cells[*place].value());
        }
        json.push(b']');
        if json.len() >= 1 << 16 {
            hasher.update(&json);
            json.clear();
        }
        Ok(())
    })?;
    Ok(hasher
        .chain_update(json)
        .chain_update("]")
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}

#[cfg(test)]
mod tests;

pub use column::ParameterKind;

use super::text;
use crate::host::{disk, interrupt};
use crate::script::{Random, Rows};
use crate::{bad_input, progress};
use anyhow::Result;
use column::ParameterColumn;
use mistake::Mistake;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use table::CsvTable;

const LARGEST_FILE: usize = 64 << 20;
/// Of all of a run's files together.
const MOST_BYTES_HELD: usize = 96 << 20;

/// For each parameter, its kind wherever a server could tell it.
pub type ParameterKinds = Vec<Vec<ParameterKind>>;

#[derive(Debug)]
pub struct ParameterFile {
    path: PathBuf,
    /// For each parameter, the column that the query compares it with.
    compared: Vec<Option<String>>,
    bytes: usize,
    text_sha256: String,
    /// Every copy of the experiment shares them.
    loaded: Mutex<(ParameterKinds, Arc<Rows>)>,
}

impl ParameterFile {
    /// Also returns the checksum of its cells, which is the same however they are separated and quoted.
    pub fn check(path: PathBuf, compared: Vec<Option<String>>) -> Result<(Self, String)> {
        let text = read_text(&path)?;
        let checksum = checksum(&text, &compared).map_err(|mistake| mistake.in_file(&path))?;
        let (bytes, text_sha256) = (text.len(), disk::sha256(text.as_bytes())?);
        Ok((ParameterFile { path, compared, bytes, text_sha256, loaded: Mutex::default() }, checksum))
    }

    /// Empty until it is loaded.
    pub fn rows(&self) -> Arc<Rows> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// If they are too large together, the largest give an even sample of their rows.
    pub fn load_all(mut files: Vec<(&Self, ParameterKinds)>) -> Result<()> {
        files.sort_by_key(|(file, _)| file.bytes);
        let (mut room, count) = (MOST_BYTES_HELD, files.len());
        for (index, (file, kinds)) in files.into_iter().enumerate() {
            let share = file.bytes.min(room / (count - index));
            room -= share;
            file.load(kinds, share)?;
            interrupt::check()?;
        }
        Ok(())
    }

    fn load(&self, kinds: ParameterKinds, share: usize) -> Result<()> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if loaded.0 == kinds {
            return Ok(());
        }
        *loaded = Default::default();
        let (text, name) = (read_text(&self.path)?, self.path.display());
        if disk::sha256(text.as_bytes())? != self.text_sha256 {
            return Err(bad_input!("{name} has changed since the run began\nhint: start it again"));
        }
        let (rows, is_rearranged) =
            values(&text, &self.compared, &kinds, share).map_err(|mistake| mistake.in_file(&self.path))?;
        if is_rearranged {
            progress::note(&format!(
                "The columns of {name} go by their names, which the query has in another order"
            ));
        }
        if share < self.bytes {
            progress::note(&format!(
                "To save memory, draws from {name} use a sample of {} rows",
                rows.count()
            ));
        }
        *loaded = (kinds, Arc::new(rows));
        Ok(())
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = text::read_up_to(path, LARGEST_FILE)?.ok_or_else(|| {
        bad_input!("{} is larger than 64 MiB\nhint: a sample of the rows will do", path.display())
    })?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let damage = is_damaged.then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten();
    if let Some(at) = damage.or_else(|| text.find('\0')) {
        let problem = if damage.is_some() { "this line is not UTF-8" } else { "this line holds a NUL byte" };
        let line = text[..at].matches('\n').count() + 1;
        return Err(Mistake::new(line, problem, "save the file as \"CSV UTF-8\"").in_file(path));
    }
    Ok(text.into_owned())
}

/// Checks every row, and keeps those of about `share` bytes of the text. Also tells whether names reordered the columns.
fn values(
    text: &str,
    compared: &[Option<String>],
    kinds: &ParameterKinds,
    share: usize,
) -> Result<(Rows, bool), Mistake> {
    let mut columns =
        Vec::from_iter(kinds.iter().zip(1..).map(|(kinds, number)| ParameterColumn::new(number, kinds)));
    let table = CsvTable::find(text, compared, &columns)?;
    columns.iter_mut().for_each(|column| column.separated_by(table.lines.separator));
    let may_be_blank = columns.iter().all(ParameterColumn::takes_text);
    loop {
        // The same sample every time, so that a resumed run draws from the same rows.
        let (mut rows, mut random) = (Rows::default(), Random::seeded(0));
        table.each_row(|line, cells| {
            // An empty row, from a program that quotes every cell.
            if !may_be_blank && dialect::used(cells) == 0 {
                return Ok(());
            }
            let is_kept =
                share >= text.len() || rows.count() == 0 || random.up_to(text.len() as u64) < share as u64;
            if is_kept {
                rows.begin_row();
            }
            for (column, place) in columns.iter_mut().zip(&table.places) {
                let value = column.read(line, &cells[*place])?;
                if is_kept {
                    rows.push(value.as_deref());
                }
            }
            Ok(())
        })?;
        if rows.count() == 0 {
            return Err(CsvTable::without_values());
        }
        if !columns.iter_mut().try_fold(false, |again, column| Ok(column.settle()? || again))? {
            return Ok((rows, table.is_rearranged));
        }
    }
}
