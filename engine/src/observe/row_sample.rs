//! Enough of a result to show some rows in which another differs from it.

use super::checksum::hash_of;
use crate::store::RowDifference;
use crate::wire::{Frame, column_names, row_values, tag};
use crate::{password, words};
use std::collections::BTreeMap;

const MOST_KEPT: usize = 200_000;
const MOST_SHOWN: usize = 3;
const MOST_COLUMNS: usize = 12;
const LONGEST_VALUE: usize = 40;

/// Of a large result it keeps the rows with the lowest hashes, so that both sides keep the same ones.
#[derive(Default)]
pub struct RowSample {
    pub parameters: Vec<(String, String)>,
    columns: Vec<String>,
    /// By hash: how often it came, and its values with tabs between.
    rows: BTreeMap<u64, (u64, String)>,
}

impl RowSample {
    pub fn for_parameters(parameters: Vec<(String, String)>) -> Self {
        RowSample { parameters, ..RowSample::default() }
    }

    pub fn take(&mut self, frame: Frame) {
        match frame.tag {
            tag::ROW_DESCRIPTION => {
                self.columns =
                    column_names(frame.body).map(|name| String::from_utf8_lossy(name).into_owned()).collect();
            }
            tag::DATA_ROW => {
                let shown = |(value, column): (Option<&[u8]>, &String)| match value {
                    Some(value) => {
                        let text =
                            words::printable(&password::hide_value(column, &String::from_utf8_lossy(value)));
                        console::truncate_str(&text, LONGEST_VALUE, "...").into_owned()
                    }
                    None => "NULL".to_owned(),
                };
                let hash = hash_of(Vec::from_iter(row_values(frame.body)));
                if self.reaches(hash) {
                    let values = row_values(frame.body).zip(&self.columns).take(MOST_COLUMNS).map(shown);
                    self.rows.entry(hash).or_insert_with(|| (0, Vec::from_iter(values).join("\t"))).0 += 1;
                }
                if self.rows.len() > MOST_KEPT {
                    self.rows.pop_last();
                }
            }
            _ => {}
        }
    }

    /// Whether a row with this hash would have been kept.
    fn reaches(&self, hash: u64) -> bool {
        self.rows.len() < MOST_KEPT || self.rows.last_key_value().is_some_and(|(last, _)| hash <= *last)
    }

    fn beyond(&self, other: &RowSample) -> Vec<Vec<String>> {
        let is_extra =
            |hash: u64, count| other.reaches(hash) && other.rows.get(&hash).is_none_or(|it| it.0 < count);
        let extra = self.rows.iter().filter(|(hash, (count, _))| is_extra(**hash, *count));
        extra.take(MOST_SHOWN).map(|(_, (_, row))| row.split('\t').map(str::to_owned).collect()).collect()
    }

    /// This is the baseline's.
    pub fn against(&self, side: &RowSample, is_kept: bool) -> RowDifference {
        RowDifference {
            is_kept,
            parameters: self.parameters.clone(),
            columns: self.columns.iter().take(MOST_COLUMNS).map(|name| words::printable(name)).collect(),
            rows: [self.beyond(side), side.beyond(self)],
        }
    }
}
