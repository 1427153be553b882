//! A checksum of a result that depends neither on the order of its rows nor on rounding.
//!
//! Sums of fractions differ in their last digits with the order of adding, and rounding them first would
//! only move the problem to where the rounding flips. So fractions are not hashed. Each gets a weight
//! from the rest of its row, and the weighted sum is compared with a tolerance.

use crate::wire::{Frame, column_types, row_values, tag};
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};

const REAL: u32 = 700;
const DOUBLE: u32 = 701;
/// Some functions changed from one of those to this, and so print other digits.
const NUMERIC: u32 = 1700;

/// Comparable only within one run. It is part of the store's format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Checksum {
    pub rows: u64,
    hash: u64,
    fractions: f64,
    tolerance: f64,
}

impl Checksum {
    pub fn matches(&self, other: &Checksum) -> bool {
        (self.rows, self.hash) == (other.rows, other.hash)
            && (self.fractions - other.fractions).abs() <= self.tolerance.max(other.tolerance)
    }
}

/// Takes a result's messages as they come, and keeps none.
#[derive(Default)]
pub struct Summing {
    types: Vec<u32>,
    pub checksum: Checksum,
}

impl Summing {
    pub fn take(&mut self, frame: Frame) {
        match frame.tag {
            tag::ROW_DESCRIPTION => self.types = column_types(frame.body).collect(),
            tag::DATA_ROW => self.add_row(row_values(frame.body)),
            _ => {}
        }
    }

    fn add_row<'a>(&mut self, values: impl Iterator<Item = Option<&'a [u8]>>) {
        let (mut row, mut fractions) = (DefaultHasher::new(), Vec::new());
        for (column, (value, kind)) in values.zip(&self.types).enumerate() {
            let number = value
                .filter(|_| [REAL, DOUBLE, NUMERIC].contains(kind))
                .and_then(|text| str::from_utf8(text).ok()?.parse::<f64>().ok());
            match number.filter(|number| number.is_finite()) {
                Some(number) => fractions.push((column, number, if *kind == REAL { 1e-3 } else { 1e-10 })),
                None => (column, value).hash(&mut row),
            }
        }
        let sum = &mut self.checksum;
        sum.rows += 1;
        sum.hash = sum.hash.wrapping_add(row.finish());
        for (column, number, tolerance) in fractions {
            column.hash(&mut row);
            let weight = 1.0 + row.finish() as f64 / u64::MAX as f64;
            // It turns a relative error into an absolute one, and stays tame around zero.
            sum.fractions += weight * number.asinh();
            sum.tolerance += weight * tolerance;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(kind: u32, rows: &[(&str, &str)]) -> Checksum {
        let mut summing = Summing { types: vec![25, kind], ..Summing::default() };
        rows.iter().for_each(|(key, value)| {
            summing.add_row([key, value].map(|text| Some(text.as_bytes())).into_iter())
        });
        summing.checksum
    }

    #[test]
    fn order_and_last_digits_do_not_count_but_values_and_their_rows_do() {
        let plain = of(DOUBLE, &[("a", "0.3"), ("b", "1e+20")]);
        assert!(plain.matches(&of(NUMERIC, &[("b", "100000000000000000001"), ("a", "0.30000000000000004")])));
        for other in [
            [("a", "0.3001"), ("b", "1e+20")],
            [("b", "0.3"), ("a", "1e+20")],
            [("a", "NaN"), ("b", "1e+20")],
        ] {
            assert!(!plain.matches(&of(DOUBLE, &other)), "{other:?}");
        }
        assert!(!of(25, &[("a", "x"), ("a", "x")]).matches(&of(25, &[("b", "y"), ("b", "y")])));
    }
}
