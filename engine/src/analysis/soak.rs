//! What a soak's series say: whether memory or a relation keeps growing, and where.

use crate::stats::{Course, Estimate, Trend};
use crate::store::{CaseRecord, Memory, Relation, Sample, Series, SoakRecord};

/// Less growth than this, in bytes, is no concern.
const TRIFLE: f64 = 1e6;
/// A catalog must also have grown by this factor.
const TIMES_ITS_SIZE: f64 = 1.5;
const MOST_CONTEXTS: usize = 3;

/// One side's.
#[derive(Clone, Copy)]
pub struct Soaked<'a> {
    pub record: &'a SoakRecord,
    /// Throughput in the last third, over that in the first.
    pub drift: Option<f64>,
}

/// What a soak is read for. Of several rounds, each shows the one that was worst in that respect.
#[derive(Clone, Copy)]
pub enum Aspect {
    Memory,
    Catalogs,
    Stalls,
}

/// Of the backends' private memory, in bytes.
pub struct Growth {
    pub first: u64,
    pub last: u64,
    pub peak: u64,
    /// None if too few samples, or too few operations, fell into the later two thirds.
    pub per_second: Option<Trend>,
    pub per_operation: Option<Trend>,
    /// None if neither is known.
    pub course: Option<Course>,
}

/// Where a backend's memory grew.
pub enum Whereabouts<'a> {
    /// Contexts with their growth in bytes, largest first.
    In(Vec<(&'a str, u64)>),
    /// What the contexts grew by, and what the backend did.
    Outside { contexts: u64, backend: u64 },
}

pub struct Swelling<'a> {
    pub name: &'a str,
    pub series: &'a Series<Relation>,
    pub first: Relation,
    pub last: Relation,
    /// With its indexes.
    pub peak_bytes: u64,
}

impl<'a> Soaked<'a> {
    /// Among equals, the one with a leak, else the longest stalls, else the longest.
    pub fn of(record: &'a CaseRecord, side: usize, aspect: Aspect) -> Option<Self> {
        let rounds = record.totals(side).filter_map(|totals| {
            let ends = totals.evidence.ends.and_then(|[first, last]| Estimate::of_totals(&[(first, last)]));
            Some((Soaked { record: totals.soak.as_ref()?, drift: ends.map(Estimate::ratio) }, totals.seconds))
        });
        let weight = |(soaked, seconds): &(Soaked, f64)| {
            let stalled =
                (soaked.record.stalls.iter().map(|stall| stall.seconds()).sum::<f64>() * 1e3) as u64;
            let foremost = match aspect {
                Aspect::Memory => 0,
                Aspect::Catalogs => soaked.catalogs().iter().filter(|it| it.matters()).count() as u64,
                Aspect::Stalls => stalled,
            };
            (foremost, soaked.leaks(), stalled, *seconds as u64)
        };
        rounds.max_by_key(weight).map(|(soaked, _)| soaked)
    }

    pub fn seconds(self) -> f64 {
        self.record.samples.points.last().map_or(0.0, |(seconds, _)| *seconds)
    }

    pub fn operations(self) -> u64 {
        self.record.samples.ends().map_or(0, |[_, last]| last.operations)
    }

    pub fn memory(self) -> impl DoubleEndedIterator<Item = (f64, u64, Memory)> + 'a {
        let points = self.record.samples.points.iter();
        points
            .filter_map(|(seconds, Sample { operations, memory })| Some((*seconds, *operations, (*memory)?)))
    }

    /// None on an existing server.
    pub fn growth(self) -> Option<Growth> {
        let trend = |x: fn(f64, u64) -> f64| {
            let points = self
                .memory()
                .map(|(seconds, operations, memory)| (x(seconds, operations), memory.private as f64));
            Trend::of(&Vec::from_iter(points), TRIFLE)
        };
        // A leak for each operation slows down in time if the throughput does.
        let (per_second, per_operation) =
            (trend(|seconds, _| seconds), trend(|_, operations| operations as f64));
        let most = if self.fills_temp_buffers() || self.may_fill_temp_buffers() {
            Course::Unsettled
        } else {
            Course::Growing
        };
        Some(Growth {
            first: self.memory().next()?.2.private,
            last: self.memory().next_back()?.2.peak,
            peak: self.memory().map(|(.., memory)| memory.peak).max()?,
            per_second,
            per_operation,
            course: per_second.iter().chain(&per_operation).map(|trend| trend.course.min(most)).max(),
        })
    }

    /// They are private, and yet fill up as harmlessly as the shared ones.
    pub fn fills_temp_buffers(self) -> bool {
        let ([early, late], Some(Whereabouts::In(grown))) = (&self.record.contexts[..], self.whereabouts())
        else {
            return false;
        };
        let of_buffers =
            grown.iter().find(|(name, _)| *name == "LocalBufferContext").map_or(0, |(_, bytes)| *bytes);
        of_buffers * 2 >= (late.private_bytes - early.private_bytes).max(late.total_bytes - early.total_bytes)
    }

    /// The server could not tell, and since the warm-up no more was added than they can hold.
    pub fn may_fill_temp_buffers(self) -> bool {
        let warm = self.memory().find(|(seconds, ..)| *seconds >= self.seconds() / 3.0);
        let room = self.record.temp_buffers_bytes.saturating_mul(self.record.backends.len() as u64);
        let ends = warm.zip(self.memory().next_back());
        room > 0 && ends.is_some_and(|(warm, last)| last.2.private.saturating_sub(warm.2.private) <= room)
    }

    pub fn leaks(self) -> bool {
        self.record.reached_limit
            || self.growth().is_some_and(|growth| growth.course == Some(Course::Growing))
    }

    /// From the soak's end until the machine has no memory left.
    pub fn seconds_until_full(self) -> Option<f64> {
        let slope = self.growth()?.per_second?.slope;
        (self.leaks() && slope > 0.0).then_some(self.record.available_bytes? as f64 / slope)
    }

    pub fn growth_of_contexts(self) -> u64 {
        match &self.record.contexts[..] {
            [early, late] => late.total_bytes.saturating_sub(early.total_bytes),
            _ => 0,
        }
    }

    /// None if the server did not tell.
    pub fn whereabouts(self) -> Option<Whereabouts<'a>> {
        let [early, late] = &self.record.contexts[..] else { return None };
        let (contexts, backend) =
            (self.growth_of_contexts(), late.private_bytes.saturating_sub(early.private_bytes));
        if backend < TRIFLE as u64 / 4 {
            return None;
        }
        if contexts < backend / 2 {
            return Some(Whereabouts::Outside { contexts, backend });
        }
        let grown = |(name, bytes): (&'a String, &u64)| {
            (name.as_str(), bytes.saturating_sub(*early.bytes.get(name).unwrap_or(&0)))
        };
        let mut grown =
            Vec::from_iter(late.bytes.iter().map(grown).filter(|(_, bytes)| *bytes >= contexts / 20));
        grown.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        grown.truncate(MOST_CONTEXTS);
        Some(Whereabouts::In(grown))
    }

    /// Those that anything happened to, by their growth.
    pub fn catalogs(self) -> Vec<Swelling<'a>> {
        Swelling::of_each(&self.record.catalogs)
    }

    pub fn tables(self) -> Vec<Swelling<'a>> {
        Swelling::of_each(&self.record.tables)
    }
}

impl<'a> Swelling<'a> {
    pub fn of_each(all: &'a std::collections::BTreeMap<String, Series<Relation>>) -> Vec<Self> {
        let of_one = |(name, series): (&'a String, &'a Series<Relation>)| {
            let ([first, last], sizes) =
                (series.ends()?, series.points.iter().map(|(_, relation)| relation.all_bytes()));
            Some(Swelling { name, series, first, last, peak_bytes: sizes.max()? })
        };
        let mut swellings = Vec::from_iter(all.iter().filter_map(of_one));
        swellings.sort_by_key(|it| std::cmp::Reverse((it.peak_bytes - it.first.all_bytes(), it.peak_bytes)));
        swellings
    }

    pub fn matters(&self) -> bool {
        let (first, peak) = (self.first.all_bytes() as f64, self.peak_bytes as f64);
        peak - first >= TRIFLE && peak >= TIMES_ITS_SIZE * first
    }

    /// Whether the last quarter of the time brought at least a tenth of the growth.
    pub fn still_grows(&self) -> bool {
        let end = self.series.points.last().map_or(0.0, |(seconds, _)| *seconds);
        let before = self.series.points.iter().filter(|(seconds, _)| *seconds <= 0.75 * end);
        let before = before.map(|(_, relation)| relation.all_bytes()).max().unwrap_or(0);
        (self.peak_bytes - before) * 10 >= self.peak_bytes - self.first.all_bytes()
            && self.peak_bytes > before
    }

    pub fn vacuums(&self) -> u64 {
        self.last.vacuums.saturating_sub(self.first.vacuums)
    }
}
