//! The values that flags and experiment files share, each read from its text.

use super::Placement;
use super::schedule::Schedule;
use anyhow::Result;
use std::str::FromStr;
use std::time::Duration;

pub const MOST_CLIENTS: usize = 100_000;
const SHORTEST_TIME: Duration = Duration::from_millis(1);
const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);

/// Gives each parser a type of its own, by which clap and serde find it.
macro_rules! read_by {
    ($($name:ident($inner:ty) = $parse:expr;)*) => {$(
        #[derive(Clone, Debug)]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text.trim()).map($name)
            }
        }
    )*};
}

pub use super::scale::Scale;

read_by! {
    Time(Duration) = time;
    Timeout(Option<Duration>) = timeout;
    Pause(Duration) = |text| timeout(text).map(Option::unwrap_or_default);
    WholeSeconds(u64) = whole_seconds;
    Rows(u64) = rows;
    RowsPerPage(f64) = rows_per_page;
    Milliseconds(Duration) = milliseconds;
    Rate(f64) = rate;
    Percentage(f64) = percentage;
    BackgroundClients(usize) = |text| number_up_to(text, 10_000);
    Rounds(usize) = |text| number_up_to(text, 100_000);
    Layouts(usize) = |text| number_up_to(text, 200).ok().filter(|it| *it >= 2).ok_or("give a whole number from 2 to 200".to_owned());
    ScheduleOrAuto(Option<Schedule>) = schedule;
    PlacementOrAuto(Option<Placement>) = placement;
}

/// Of clients or threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Exactly(usize),
    PercentOfCpus(f64),
    /// "2x": so many clients for each thread.
    PerThread(usize),
}

impl Count {
    /// A percentage is rounded down, and is at least one.
    pub fn with(self, cpus: usize, threads: usize) -> usize {
        match self {
            Count::Exactly(count) => count,
            Count::PerThread(each) => (each * threads).min(MOST_CLIENTS),
            Count::PercentOfCpus(percent) => {
                ((cpus as f64 * percent / 100.0) as usize).clamp(1, MOST_CLIENTS)
            }
        }
    }
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(each) = text.trim().strip_suffix(['x', 'X']) {
            return number_up_to(each, MOST_CLIENTS).map(Count::PerThread);
        }
        match text.trim().strip_suffix('%').map(|number| number.trim().parse::<f64>()) {
            Some(Ok(percent)) if percent > 0.0 && percent.is_finite() => Ok(Count::PercentOfCpus(percent)),
            _ => number_up_to(text.trim(), MOST_CLIENTS)
                .map(Count::Exactly)
                .map_err(|cure| format!("{cure}, or a percentage of the CPUs such as 50%")),
        }
    }
}

fn number_up_to(text: &str, most: usize) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("give a whole number from 1 to {most}"))
}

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

fn timeout(text: &str) -> Result<Option<Duration>, String> {
    (text.trim_end_matches('s') != "0").then(|| time(text)).transpose()
}

fn whole_seconds(text: &str) -> Result<u64, String> {
    let seconds = time(text).ok().filter(|time| time.subsec_nanos() == 0).map(|time| time.as_secs());
    seconds.ok_or_else(|| "give whole seconds, such as 10 or 30m".to_owned())
}

/// "200000", "200,000", "200k", "1.5M" or "2e6".
fn rows(text: &str) -> Result<u64, String> {
    const MOST: f64 = 1e12;
    let lower = text.to_ascii_lowercase();
    let scaled = [('k', 1e3), ('m', 1e6), ('g', 1e9), ('b', 1e9)]
        .into_iter()
        .find_map(|(letter, factor)| Some((lower.strip_suffix(letter)?.trim_end(), factor)));
    let (number, factor) = scaled.unwrap_or((&lower, 1.0));
    // "1,5M" is not fifteen million.
    let is_grouped = number.split([',', '_']).skip(1).all(|group| group.len() == 3);
    let rows = number.replace([',', '_'], "").parse::<f64>().ok().map(|number| number * factor);
    let is_whole =
        |rows: &f64| is_grouped && (1.0..=MOST).contains(rows) && (rows - rows.round()).abs() < 1e-3;
    let cure = "give a whole number from 1 to a trillion, such as 200000, 200k or 30M";
    rows.filter(is_whole).map(|rows| rows.round() as u64).ok_or_else(|| cure.to_owned())
}

fn rows_per_page(text: &str) -> Result<f64, String> {
    let rows = text.parse().ok().filter(|rows| (0.01..=10_000.0).contains(rows));
    rows.ok_or_else(|| "give a number from 0.01 to 10000, such as 23".to_owned())
}

/// As pgbench takes them, or a time with units.
fn milliseconds(text: &str) -> Result<Duration, String> {
    duration(text, 1e3)
        .filter(|time| !time.is_zero() && *time <= LONGEST_TIME)
        .ok_or_else(|| "give milliseconds above 0, such as 50 or 0.5".to_owned())
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| (1e-4..=1e8).contains(rate));
    rate.ok_or_else(|| "give operations a second, from 0.0001 to 100000000".to_owned())
}

/// A bare "2" could mean 2 % or 200 %, so only zero may come without its sign.
fn percentage(text: &str) -> Result<f64, String> {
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

fn schedule(text: &str) -> Result<Option<Schedule>, String> {
    (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose()
}

fn placement(text: &str) -> Result<Option<Placement>, String> {
    (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose()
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
    fn a_share_of_the_cpus_is_rounded_down_but_never_to_nothing() {
        let on_128 = ["20%", "99.9%", "200 %", "0.1%", "7", "2x"]
            .map(|text| text.parse::<Count>().unwrap().with(128, 25));
        assert_eq!(on_128, [25, 127, 256, 1, 7, 50]);
    }

    #[test]
    fn a_percentage_needs_its_sign_unless_it_is_zero() {
        assert_eq!(["2%", "0.5 %", "0"].map(|text| percentage(text).unwrap()), [0.02, 0.005, 0.0]);
        assert!(["2", "0.02", "-1%", "100%", "nan%"].iter().all(|text| percentage(text).is_err()));
    }
}
