//! JSON that several parts of a result hold.

use crate::analysis::Moment;
use crate::experiment::Param;
use serde_json::{Map, Value, json};

/// Values that are numbers are given as numbers.
pub fn params(params: &[Param]) -> Value {
    let value =
        |param: &Param| param.value.parse().map_or_else(|_| param.value.clone().into(), Value::Number);
    Map::from_iter(params.iter().map(|param| (param.name.clone(), value(param)))).into()
}

pub fn timeline(course: &[Moment]) -> Option<Value> {
    let (seconds, rates): (Vec<f64>, Vec<f64>) =
        course.iter().map(|moment| (moment.seconds, moment.rate)).unzip();
    (!course.is_empty()).then(|| json!({ "seconds": seconds, "rates": rates }))
}
