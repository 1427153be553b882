//! Counts each query's calls and keeps an even sample of their values, in bounded memory.

use super::form::{StatementForm, hash_of};
use super::omission::Omission;
use super::statements::Call;
use super::values::CallValues;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;
use std::rc::Rc;

const MOST_ROWS: usize = 10_000;
const MOST_BYTES_OF_VALUES: usize = 32 << 20;
const MOST_BYTES_OF_QUERIES: usize = 32 << 20;
/// What holding a row costs beyond its text.
const ROW_OVERHEAD: usize = 48;

/// What the source says of a query's calls, summed.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallFigures {
    pub calls: u64,
    pub milliseconds: f64,
    pub rows: Option<f64>,
    pub buffers: Option<f64>,
}

/// A statement, or those of a transaction.
pub struct CapturedQuery {
    pub statements: Vec<Rc<StatementForm>>,
    pub commits: bool,
    pub recorded: CallFigures,
    /// For when no call has all its values.
    pub first: CallValues,
    pub sample: Vec<CallValues>,
    /// The calls that could have gone into the sample, and how many it may hold.
    offered: u64,
    room: usize,
    /// What the text lacked, and was filled in.
    pub guesses: Vec<&'static str>,
}

pub struct QueryTally {
    /// By database, which is empty if it is not known, and by the statements' ids.
    queries: HashMap<(Rc<str>, u64), CapturedQuery>,
    pub left_out: BTreeMap<Omission, u64>,
    bytes_of_values: usize,
    bytes_of_queries: usize,
    random: StdRng,
}

impl AddAssign for CallFigures {
    fn add_assign(&mut self, other: Self) {
        let sum =
            |own: Option<f64>, other: Option<f64>| other.map(|other| other + own.unwrap_or(0.0)).or(own);
        self.calls += other.calls;
        self.milliseconds += other.milliseconds;
        (self.rows, self.buffers) = (sum(self.rows, other.rows), sum(self.buffers, other.buffers));
    }
}

impl CapturedQuery {
    /// Commands such as SET and SAVEPOINT are not counted.
    pub fn statement_calls(&self) -> u64 {
        self.recorded.calls * count_queries(self.statements.iter())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.first.bytes() + self.statements.iter().map(|it| it.bytes()).sum::<usize>()
    }

    fn bytes_of_sample(&self) -> usize {
        self.sample.iter().map(|row| row.bytes() + ROW_OVERHEAD).sum()
    }
}

pub fn count_queries<'a>(forms: impl Iterator<Item = &'a Rc<StatementForm>>) -> u64 {
    forms.filter(|form| !form.name.is_empty()).count() as u64
}

impl Default for QueryTally {
    fn default() -> Self {
        let (queries, left_out, bytes_of_values, bytes_of_queries) = Default::default();
        QueryTally { queries, left_out, bytes_of_values, bytes_of_queries, random: StdRng::seed_from_u64(0) }
    }
}

impl QueryTally {
    pub fn leave_out(&mut self, omission: Omission, count: u64) {
        if count > 0 {
            *self.left_out.entry(omission).or_default() += count;
        }
    }

    pub fn add(
        &mut self,
        database: &Rc<str>,
        calls: &[Call],
        commits: bool,
        recorded: CallFigures,
    ) -> &mut CapturedQuery {
        self.make_room();
        let mut values = CallValues::default();
        calls.iter().for_each(|call| values.append(&call.values));
        let id = calls.iter().fold(u64::from(commits), |id, call| hash_of((id, call.form.id)));
        let query = self.queries.entry((database.clone(), id)).or_insert_with(|| {
            let query = CapturedQuery {
                statements: calls.iter().map(|call| call.form.clone()).collect(),
                commits,
                recorded: CallFigures::default(),
                first: values.clone(),
                sample: Vec::new(),
                offered: 0,
                room: MOST_ROWS,
                guesses: Vec::new(),
            };
            self.bytes_of_queries += query.bytes();
            query
        });
        query.recorded += recorded;
        if values.is_whole() {
            query.offered += 1;
            if query.sample.len() < query.room {
                self.bytes_of_values += values.bytes() + ROW_OVERHEAD;
                query.sample.push(values.clone());
            } else if let Some(row) =
                query.sample.get_mut(self.random.random_range(0..query.offered) as usize)
            {
                self.bytes_of_values = self.bytes_of_values + values.bytes() - row.bytes();
                *row = values.clone();
            }
        }
        query
    }

    fn make_room(&mut self) {
        if self.bytes_of_values > MOST_BYTES_OF_VALUES {
            let mut each = self.queries.values().map(CapturedQuery::bytes_of_sample).max().unwrap_or(0);
            while self.bytes_of_values > MOST_BYTES_OF_VALUES * 3 / 4 && each > 0 {
                each /= 2;
                self.shrink_samples_to(each);
            }
        }
        let mut fewest = 1;
        while self.bytes_of_queries > MOST_BYTES_OF_QUERIES || self.bytes_of_values > MOST_BYTES_OF_VALUES {
            // With room to spare, so that this is seldom needed.
            while self.bytes_of_queries > MOST_BYTES_OF_QUERIES / 2
                || self.bytes_of_values > MOST_BYTES_OF_VALUES * 3 / 4
            {
                self.forget_those_called(fewest);
                fewest *= 2;
            }
        }
    }

    fn shrink_samples_to(&mut self, bytes: usize) {
        let mut keys = Vec::from_iter(self.queries.iter_mut().filter(|(_, it)| it.bytes_of_sample() > bytes));
        // The same log then gives the same folder.
        keys.sort_by(|a, b| a.0.cmp(b.0));
        for (_, query) in keys {
            let before = query.bytes_of_sample();
            query.room = (query.sample.len() * bytes / before).max(1);
            query.sample.shuffle(&mut self.random);
            query.sample.truncate(query.room);
            query.sample.shrink_to_fit();
            self.bytes_of_values -= before - query.bytes_of_sample();
        }
    }

    fn forget_those_called(&mut self, at_most: u64) {
        let rare = Vec::from_iter(self.queries.extract_if(|_, query| query.recorded.calls <= at_most));
        for (_, query) in rare {
            self.bytes_of_queries -= query.bytes();
            self.bytes_of_values -= query.bytes_of_sample();
            self.leave_out(Omission::Rare, query.statement_calls());
        }
    }

    /// Each database with its statements' calls, the busiest first.
    pub fn databases(&self) -> Vec<(String, u64)> {
        let mut calls = BTreeMap::<String, u64>::new();
        for ((database, _), query) in self.queries.iter().filter(|((database, _), _)| !database.is_empty()) {
            *calls.entry(database.to_string()).or_default() += query.statement_calls();
        }
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|(_, calls)| std::cmp::Reverse(*calls));
        calls
    }

    /// The `most` that have the largest share of the calls or of the time, in that order.
    pub fn take_queries(&mut self, database: Option<&str>, most: usize) -> Vec<CapturedQuery> {
        let (mut all, mut merged) =
            (Vec::from_iter(self.queries.drain()), BTreeMap::<u64, CapturedQuery>::new());
        all.sort_by_key(|(key, query)| (std::cmp::Reverse(query.recorded.calls), key.clone()));
        for ((own, id), query) in all {
            match merged.get_mut(&id) {
                _ if !own.is_empty() && database != Some(&own) => {
                    self.leave_out(Omission::OtherDatabase, query.statement_calls());
                }
                Some(known) => known.recorded += query.recorded,
                None => drop(merged.insert(id, query)),
            }
        }
        let (mut queries, mut total) = (Vec::from_iter(merged.into_values()), CallFigures::default());
        queries.iter().for_each(|query| total += query.recorded);
        let share = |query: &CapturedQuery| {
            let of_calls = query.recorded.calls as f64 / total.calls as f64;
            of_calls.max(query.recorded.milliseconds / total.milliseconds)
        };
        queries.sort_by(|a, b| share(b).total_cmp(&share(a)));
        for query in queries.split_off(most.min(queries.len())) {
            self.leave_out(Omission::Rare, query.statement_calls());
        }
        queries
    }
}
