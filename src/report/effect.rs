//! What the answers of all searches are made of.

use super::figures::range;
use super::table::Table;
use crate::analysis::effect::Effect;
use crate::words;
use serde_json::{Value, json};
use std::cmp::Ordering;

#[derive(Default)]
pub struct Answer {
    pub sentences: Vec<String>,
    pub table: Table,
    /// A sentence that introduces it, and the lines of a configuration file.
    pub configuration: Option<(String, String)>,
}

/// "+4.1 % (+2.0 to +6.3 %)".
pub fn size(effect: Effect) -> String {
    let interval = effect.interval.map(|interval| format!(" ({})", range(interval))).unwrap_or_default();
    format!("{}{interval}", change(effect))
}

pub fn change(effect: Effect) -> String {
    let bound = match effect.truth {
        Ordering::Less => "below ",
        Ordering::Equal => "",
        Ordering::Greater => "over ",
    };
    format!("{bound}{} %", words::change(effect.ratio))
}

pub fn json(effect: Option<Effect>) -> Value {
    json!(effect.map(|Effect { ratio, interval, truth, .. }| json!({
        "ratio": ratio, "low": interval.map(|it| it.low), "high": interval.map(|it| it.high), "timed_out": truth.is_ne(),
    })))
}
