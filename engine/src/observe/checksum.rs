//! A checksum of a result that does not depend on rounding, and keeps the order of its rows apart.
//!
//! Sums of fractions differ in their last digits with the order of adding, and rounding them first would
//! only move the problem to where the rounding flips. So fractions are not hashed. Each gets a weight
//! from the rest of its row, and the weighted sum is compared with a tolerance.

use crate::store::Checksum;
use crate::wire::{Frame, column_types, row_values, tag};
use std::hash::{DefaultHasher, Hash, Hasher};

const REAL: u32 = 700;
const DOUBLE: u32 = 701;
/// Some functions changed from one of those to this, and so print other digits.
const NUMERIC: u32 = 1700;
const TIMESTAMP_WITH_ZONE: u32 = 1184;
/// Below this, errors count as absolute, and above it as relative.
const SMALL: f64 = 1e-6;
/// A numeric with no more decimals is taken for an amount, which no version may round otherwise.
const DECIMALS_OF_AN_AMOUNT: usize = 4;

/// Takes a result's messages as they come, and keeps none.
#[derive(Default)]
pub struct Summing {
    types: Vec<u32>,
    /// For stored values, which no order of adding has touched.
    is_exact: bool,
    pub checksum: Checksum,
}

impl Summing {
    pub fn exact() -> Self {
        Summing { is_exact: true, ..Summing::default() }
    }

    pub fn in_order(is_sorted: bool) -> Self {
        Summing {
            checksum: Checksum { order: is_sorted.then_some(0), ..Checksum::default() },
            ..Summing::default()
        }
    }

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
            let text = value.and_then(|text| str::from_utf8(text).ok());
            let number = text
                .filter(|_| !self.is_exact && [REAL, DOUBLE, NUMERIC].contains(kind))
                .and_then(|text| text.parse::<f64>().ok());
            // The same moment, in whichever zone it is shown.
            let moment = text
                .filter(|_| *kind == TIMESTAMP_WITH_ZONE)
                .and_then(|text| text.parse::<jiff::Timestamp>().ok());
            match (number.filter(|number| (number / SMALL).is_finite()), moment) {
                (Some(number), _) => fractions.push((column, number, *kind, text.unwrap_or_default())),
                (_, Some(moment)) => (column, moment).hash(&mut row),
                _ => (column, value).hash(&mut row),
            }
        }
        let sum = &mut self.checksum;
        sum.rows += 1;
        sum.hash = sum.hash.wrapping_add(row.finish());
        sum.order = sum.order.map(|earlier| hash_of((earlier, row.finish())));
        for (column, number, kind, text) in fractions {
            column.hash(&mut row);
            let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
            if kind == NUMERIC && decimals.len() <= DECIMALS_OF_AN_AMOUNT {
                let exact = hash_of((row.finish(), whole, decimals.trim_end_matches('0')));
                sum.amounts = (sum.amounts.0 + 1, sum.amounts.1.wrapping_add(exact));
            }
            if kind == REAL {
                sum.reals = sum.reals.wrapping_add(hash_of((row.finish(), text)));
            }
            let weight = 1.0 + row.finish() as f64 / u64::MAX as f64;
            sum.fractions += weight * (number / SMALL).asinh();
            // Our own adding rounds too, and more as the sum grows.
            let tolerance: f64 = if kind == REAL { 1e-3 } else { 1e-10 };
            sum.squared_tolerance +=
                (weight * tolerance).powi(2) + (4.0 * f64::EPSILON * sum.fractions).powi(2);
            sum.has_floats |= kind != NUMERIC;
        }
    }
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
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
        assert!(!of(REAL, &[("a", "0.0001")]).matches(&of(REAL, &[("a", "0.0009")])));
        let at = |text| of(TIMESTAMP_WITH_ZONE, &[("a", text)]);
        assert!(at("2020-01-01 00:00:00+00").matches(&at("2020-01-01 01:00:00+01")));
        assert!(!at("2020-01-01 00:00:00+00").matches(&at("2020-01-01 00:00:00+01")));
        let many = Vec::from_iter((1..300_000).map(|number| format!("{}", f64::from(number) / 7.0)));
        let mut rows = Vec::from_iter(many.iter().map(|number| ("a", number.as_str())));
        let forwards = of(DOUBLE, &rows);
        rows.reverse();
        assert!(forwards.matches(&of(DOUBLE, &rows)));
        assert!(!of(25, &[("a", "x"), ("a", "x")]).matches(&of(25, &[("b", "y"), ("b", "y")])));
    }
}
