//! Parsers for the values of flags.

use crate::experiment::{Placement, Schedule};
use std::time::Duration;

const SHORTEST_TIME: Duration = Duration::from_millis(1);
const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);

/// A choice that `auto` leaves to the pilot.
#[derive(Clone)]
pub struct OrAuto<T>(pub Option<T>);

/// A time with units, or a bare number of which `per_second` make a second.
fn duration(text: &str, per_second: f64) -> Option<Duration> {
    match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number / per_second).ok(),
        Err(_) => humantime::parse_duration(&text.to_ascii_lowercase()).ok(),
    }
}

/// Seconds, as pgbench takes them, or a time with units such as "2m" or "1h30m".
pub fn time(text: &str) -> Result<Duration, String> {
    duration(text, 1.0)
        .filter(|time| (SHORTEST_TIME..=LONGEST_TIME).contains(time))
        .ok_or_else(|| "give a time between a millisecond and a year, such as 30s, 5m or 2h".to_owned())
}

pub fn time_or_zero(text: &str) -> Result<Duration, String> {
    if text.trim_end_matches('s') == "0" { Ok(Duration::ZERO) } else { time(text) }
}

/// As pgbench takes them, or a time with units.
pub fn milliseconds(text: &str) -> Result<Duration, String> {
    duration(text, 1e3)
        .filter(|time| !time.is_zero() && *time <= LONGEST_TIME)
        .ok_or_else(|| "give milliseconds above 0, such as 50 or 0.5".to_owned())
}

pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| (1e-4..=1e8).contains(rate));
    rate.ok_or_else(|| "give operations a second, from 0.0001 to 100000000".to_owned())
}

/// A bare "2" could mean 2 % or 200 %, so only zero may come without its sign.
pub fn percentage(text: &str) -> Result<f64, String> {
    let (number, has_sign) = text.strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(percent) if (0.0..100.0).contains(&percent) && (has_sign || percent == 0.0) => Ok(percent / 100.0),
        _ => Err("give a percentage below 100 with its sign, such as 0.5% or 2%".to_owned()),
    }
}

pub fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if crate::script::is_valid_name(name) && !value.is_empty() => {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => Err("a variable is written NAME=VALUE, with letters, digits and _ in the name".to_owned()),
    }
}

pub fn schedule(text: &str) -> Result<OrAuto<Schedule>, String> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Ok(OrAuto(None)),
        "sliced" => Ok(OrAuto(Some(Schedule::Sliced))),
        "whole" => Ok(OrAuto(Some(Schedule::Whole))),
        _ => Err("choose auto, sliced or whole".to_owned()),
    }
}

pub fn placement(text: &str) -> Result<OrAuto<Placement>, String> {
    (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose().map(OrAuto)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_or_have_units() {
        let seconds = ["90", "1.5", "90s", "1m30s", "2M"].map(|text| time(text).unwrap().as_secs_f64());
        assert_eq!(seconds, [90.0, 1.5, 90.0, 90.0, 120.0]);
        assert!(["0", "-1", "nan", "1e30", "soon"].iter().all(|text| time(text).is_err()));
    }

    #[test]
    fn a_percentage_needs_its_sign_unless_it_is_zero() {
        assert_eq!(["2%", "0.5 %", "0"].map(|text| percentage(text).unwrap()), [0.02, 0.005, 0.0]);
        assert!(["2", "0.02", "-1%", "100%", "nan%"].iter().all(|text| percentage(text).is_err()));
    }
}
