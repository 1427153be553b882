//! From a workload's lists of values to its points.

use super::forms::Several;
use super::{Description, List, Sweep, WorkloadTable, Written};
use crate::bad_input;
use crate::experiment::values::{Count, Scale};
use crate::experiment::{Load, Placement, Point, Setting, Settings};
use crate::host::cpus::Cpus;
use anyhow::Result;
use std::collections::BTreeMap;
use std::str::FromStr;

const MOST_CASES: usize = 1000;

type Swept = BTreeMap<String, Vec<String>>;

/// Every scale, with every combination of the swept settings, with every pair of clients and threads.
pub fn of(workload: &WorkloadTable, common: &Description, is_a_lone_job: bool) -> Result<Vec<Point>> {
    let (mut shared, mut own) = (named(&common.sweep)?, named(&workload.sweep)?);
    let scales = axis::<Scale>("scale", [(&mut shared, &common.scale), (&mut own, &workload.scale)])?;
    let clients = axis::<Count>("clients", [(&mut shared, &common.clients), (&mut own, &workload.clients)])?;
    let threads = axis::<Count>("threads", [(&mut shared, &common.threads), (&mut own, &workload.threads)])?;
    let sweep = Swept::from_iter(shared.into_iter().chain(own));
    let mut points = match is_a_lone_job {
        true => vec![Load::ONE.into()],
        false => loads(&clients, &threads, workload, common)?,
    };

    for (name, values) in sweep.iter().rev() {
        for value in values {
            if !Settings::default().set(Setting { name: name.clone(), value: value.clone() })? {
                return Err(bad_input!("{name} cannot be swept: {}", Settings::reason_it_was_ignored(name)));
            }
        }
        points = multiplied(&points, values, |point, value| {
            drop(point.settings.insert(name.clone(), value.clone()))
        })?;
    }
    if !scales.is_empty() {
        points = multiplied(&points, &scales, |point, scale| point.scale = Some(*scale))?;
    }
    // Several percentages may come to the same on a small machine.
    let mut distinct: Vec<Point> = Vec::new();
    for point in points {
        match distinct.iter().find(|other| **other == Point { time: other.time, ..point.clone() }) {
            Some(other) if other.time != point.time => {
                return Err(bad_input!(
                    "two cases differ only in their time\nhint: give -c as many numbers as -T"
                ));
            }
            Some(_) => {}
            None => distinct.push(point),
        }
    }
    Ok(distinct)
}

fn named(sweep: &Option<Sweep>) -> Result<Swept> {
    let entry = |(name, list): (&String, &List<Written<String>>)| {
        let name = Setting::name_from(name).map_err(|reason| bad_input!("{reason}"))?;
        Ok((name, list.0.iter().map(|written| written.value.clone()).collect()))
    };
    sweep.iter().flatten().map(entry).collect()
}

/// The values of something that has a key of its own, and may stand among the swept settings instead.
/// The later level wins.
fn axis<T: Clone + FromStr<Err = String>>(
    name: &str,
    levels: [(&mut Swept, &Several<T>); 2],
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    for (sweep, key) in levels {
        found = match (sweep.remove(name), key) {
            (Some(_), Some(_)) => return Err(bad_input!("{name} is given both by itself and as a sweep")),
            (Some(texts), None) => texts
                .iter()
                .map(|text| text.parse().map_err(|cure| bad_input!("{name}: {cure}")))
                .collect::<Result<_>>()?,
            (None, Some(_)) => values(key),
            (None, None) => found,
        };
    }
    Ok(found)
}

fn values<T: Clone>(list: &Several<T>) -> Vec<T> {
    List::items(list).iter().map(|written| written.value.clone()).collect()
}

fn multiplied<T>(points: &[Point], values: &[T], apply: impl Fn(&mut Point, &T)) -> Result<Vec<Point>> {
    require_few(points.len() * values.len())?;
    let with = |value| {
        let mut points = points.to_vec();
        points.iter_mut().for_each(|point| apply(point, value));
        points
    };
    Ok(values.iter().flat_map(with).collect())
}

pub fn require_few(cases: usize) -> Result<()> {
    match cases > MOST_CASES {
        true => Err(bad_input!("a run takes at most {MOST_CASES} cases\nhint: sweep fewer values at once")),
        false => Ok(()),
    }
}

fn loads(
    clients: &[Count],
    threads: &[Count],
    workload: &WorkloadTable,
    common: &Description,
) -> Result<Vec<Point>> {
    let (method, all) = (common.method.clone().unwrap_or_default(), Cpus::allowed()?.count());
    let (cpus, usual_threads) = match method.cpus.and_then(|written| written.value.0) {
        Some(Placement::Pinned { servers, driver }) if servers != driver => {
            (servers.and(&driver).count(), driver.count())
        }
        Some(Placement::Pinned { driver, .. }) => (driver.count(), driver.count() / 2),
        _ => (all, all / 2),
    };
    let times = values(if workload.time.is_some() { &workload.time } else { &method.time });
    let lengths =
        [("clients (-c)", clients.len()), ("threads (-j)", threads.len()), ("time (-T)", times.len())];
    let (longest, length) = lengths.into_iter().max_by_key(|(_, length)| *length).unwrap_or_default();
    if let Some((other, its_length)) = lengths.into_iter().find(|(_, other)| (2..length).contains(other)) {
        return Err(bad_input!(
            "{longest} has {length} values and {other} has {its_length}\n\
             hint: they are taken in pairs, so give both as many, or one of them a single value"
        ));
    }
    if threads.iter().any(|count| matches!(count, Count::PerThread(_))) {
        return Err(bad_input!("a value such as 2x is for clients, and means so many for each thread"));
    }
    require_few(length)?;
    let point = |index: usize| {
        let pick = |list: &[Count]| list.get(index).or(list.first()).copied();
        let threads = pick(threads).map_or(usual_threads.max(1), |count| count.with(cpus, 1));
        let clients = pick(clients).map_or(1, |count| count.with(cpus, threads));
        let load = Load { clients, threads: threads.min(clients) };
        Point { time: times.get(index).or(times.first()).map(|time| time.0), ..load.into() }
    };
    Ok((0..length.max(1)).map(point).collect())
}
