//! One client of one step: what each of its connections is to send next. No I/O.

use super::pacer::Pacer;
use super::sql::{self, InsertTable};
use crate::experiment::insert_benchmark::{InsertStep, Phase, StatementKind};
use crate::host::clock::SideTime;
use crate::script::Random;

const QUERIES_BETWEEN_CHECKS: u64 = 16;
const QUERIES_BETWEEN_LOOK_UPS: u64 = 100;

/// A step has the first so many of these connections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Inserter,
    Deleter,
    LookUp,
    Querier,
}

pub const ROLES: [Role; 4] = [Role::Inserter, Role::Deleter, Role::LookUp, Role::Querier];

pub struct InsertClient {
    pub table: InsertTable,
    step: InsertStep,
    rounds: u64,
    /// None until the lowest id is known, if the step needs it.
    pacer: Option<Pacer>,
    /// Apart, so that every side gets the same rows and the same queries.
    for_rows: Random,
    for_queries: Random,
    /// Made while the server works on the last.
    next_insert: String,
    lowest_id: u64,
    /// None while a look-up is due.
    highest_id: Option<u64>,
    /// Statements that were answered, by kind.
    done: [u64; StatementKind::ALL.len()],
    /// When the last query was answered, or the last statement of a step without queries.
    pub finished: Option<SideTime>,
}

impl InsertClient {
    pub fn new(table: InsertTable, step: InsertStep, clients: usize, random: &mut Random) -> Self {
        InsertClient {
            table,
            step,
            rounds: step.rounds(clients),
            pacer: None,
            for_rows: Random::seeded(random.next_u64()),
            for_queries: Random::seeded(random.next_u64()),
            next_insert: String::new(),
            lowest_id: 0,
            highest_id: None,
            done: Default::default(),
            finished: None,
        }
    }

    fn start_writing(&mut self, now: SideTime) {
        let burst = self.step.write_rate().map(|rate| rate.div_ceil(self.step.rows_per_statement()));
        self.pacer = Some(Pacer::new(self.rounds, self.step.has_deletes(), burst, now));
    }

    pub fn make_next_insert(&mut self, time: &str) {
        if self.next_insert.is_empty() {
            self.table.insert(
                self.step.rows_per_statement(),
                time,
                &mut self.for_rows,
                &mut self.next_insert,
            );
        }
    }

    /// For an idle connection. `text` is empty, and stays so if there is nothing to send. A look-up has no kind.
    pub fn next(
        &mut self,
        role: Role,
        now: SideTime,
        time: &str,
        text: &mut String,
    ) -> Option<StatementKind> {
        if self.pacer.is_none() && !self.step.has_deletes() {
            self.start_writing(now);
        }
        let (rows, is_point) =
            (self.step.rows_per_statement(), matches!(self.step.phase, Phase::PointQueries(_)));
        let Some(pacer) = &mut self.pacer else {
            (role == Role::LookUp).then(|| self.table.look_up("min", text));
            return None;
        };
        match role {
            Role::Inserter if pacer.take_insert(now).is_some() => {
                self.make_next_insert(time);
                std::mem::swap(text, &mut self.next_insert);
                Some(StatementKind::Insert)
            }
            Role::Inserter if self.step.phase == Phase::Index => {
                *text = self.table.index(self.done[StatementKind::Index as usize] as usize)?;
                Some(StatementKind::Index)
            }
            Role::Deleter => {
                let first = self.lowest_id + pacer.take_delete(now)? * rows;
                self.table.delete(self.step.benchmark.delete_shape, first, rows, text);
                Some(StatementKind::Delete)
            }
            _ if self.finished.is_some() => None,
            Role::LookUp if is_point && self.highest_id.is_none() => {
                self.table.look_up("max", text);
                None
            }
            Role::Querier if is_point => {
                let ids = self.lowest_id + pacer.generated() * rows..self.highest_id?;
                sql::point_query(ids, &mut self.for_queries, text);
                Some(StatementKind::Query)
            }
            Role::Querier => {
                sql::range_query(&mut self.for_queries, text);
                Some(StatementKind::Query)
            }
            Role::Inserter | Role::LookUp => None,
        }
    }

    pub fn looked_up(&mut self, id: u64, now: SideTime) {
        if self.pacer.is_some() {
            self.highest_id = Some(id);
        } else {
            self.lowest_id = id;
            self.start_writing(now);
        }
    }

    pub fn answered(&mut self, kind: StatementKind, now: SideTime) {
        self.done[kind as usize] += 1;
        let (count, writers_done) = (self.done[kind as usize], self.writers_done());
        if kind == StatementKind::Query && count.is_multiple_of(QUERIES_BETWEEN_LOOK_UPS) {
            self.highest_id = None;
        }
        let is_finished = match self.step.leading_kind() {
            StatementKind::Query => {
                kind == StatementKind::Query
                    && count.is_multiple_of(QUERIES_BETWEEN_CHECKS)
                    && writers_done > 0
            }
            StatementKind::Index => {
                kind == StatementKind::Index && self.table.index(count as usize).is_none()
            }
            _ => self.has_written_all(),
        };
        self.finished = self.finished.or(is_finished.then_some(now));
    }

    fn writers_done(&self) -> usize {
        [StatementKind::Insert, StatementKind::Delete]
            .iter()
            .filter(|kind| self.done[**kind as usize] == self.rounds)
            .count()
    }

    pub fn has_written_all(&self) -> bool {
        self.writers_done() == 1 + usize::from(self.step.has_deletes())
    }

    /// Lets the generator go on, and returns when it next needs to.
    pub fn wake(&mut self, now: SideTime) -> Option<SideTime> {
        let pacer = self.pacer.as_mut()?;
        pacer.generate(now);
        pacer.wakes_at()
    }
}
