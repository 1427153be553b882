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
    format!("{}{}", change(effect), interval(effect).map(|it| format!(" ({it})")).unwrap_or_default())
}

pub fn interval(effect: Effect) -> Option<String> {
    Some(range(effect.ratio, effect.interval?))
}

pub fn change(effect: Effect) -> String {
    match effect.truth {
        Ordering::Equal => words::speed_change(effect.ratio),
        truth => words::speed_bound(effect.ratio, truth.is_gt()),
    }
}

/// "is 4.1 % faster than 17 (+2.0 to +6.3 %)".
pub fn against(effect: Effect, other: &str) -> String {
    match interval(effect) {
        Some(interval) => {
            format!("{} (95 % interval: {interval})", words::speed_against(effect.ratio, other))
        }
        None => format!("measured {} against {other}", change(effect)),
    }
}

pub fn json(effect: Option<Effect>) -> Value {
    json!(effect.map(|Effect { ratio, interval, truth, .. }| json!({
        "ratio": ratio, "low": interval.map(|it| it.low), "high": interval.map(|it| it.high), "timed_out": truth.is_ne(),
    })))
}
