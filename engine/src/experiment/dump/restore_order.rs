//! Which of a plain dump's statements may run at the same time. Only neighbours ever do, so whatever
//! pg_dump has put between them keeps its place.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreStage {
    InOrder,
    /// A table's rows, which go in beside other tables'.
    Data,
    /// Rows that may need earlier ones.
    DataInOrder,
    Index,
    /// Of materialised views, in order. It runs their queries as their owners.
    Refresh,
}

#[derive(Debug)]
pub struct DumpEntry {
    pub stage: RestoreStage,
    /// It is about an entry of its stage, and waits until all those around it are done.
    pub is_remark: bool,
    pub range: Range<u64>,
    /// The SET statements that are in force.
    pub session: Arc<[u8]>,
}

#[derive(Debug, Default)]
pub(super) struct RestoreOrder {
    pub entries: Vec<DumpEntry>,
    /// Those that have been given rows.
    filled: BTreeSet<String>,
    /// The table of the last entry, if that holds INSERTs.
    inserting: Option<String>,
    /// There is a trigger, a rule or a foreign key, which pg_dump itself puts after the rows.
    rows_have_effects: bool,
}

impl RestoreOrder {
    /// `follows_on` if only comments lie between it and the last that was added.
    pub fn add(
        &mut self,
        words: &[&str],
        range: Range<u64>,
        session: &Arc<[u8]>,
        follows_on: bool,
        is_pg_dumps: bool,
    ) {
        let table = |words: &[&str]| {
            words[..if words.get(1) == Some(&".") { 3 } else { 1 }.min(words.len())].concat()
        };
        let (last, inserting) = (self.entries.last().map(|entry| entry.stage), self.inserting.take());
        let has = |two: [&str; 2]| words.windows(2).any(|it| it == two);
        let (mut is_remark, mut goes_on) = (false, false);
        let stage = match words {
            // Anyone else's may read other tables.
            ["insert", "into", rest @ ..] if is_pg_dumps => {
                goes_on = follows_on && inserting == Some(table(rest));
                self.inserting = Some(table(rest));
                last.filter(|_| goes_on).unwrap_or_else(|| self.stage_of_rows(table(rest)))
            }
            ["copy", rest @ ..] | ["\\", "copy", rest @ ..] => self.stage_of_rows(table(rest)),
            ["create", "index", ..] | ["create", "unique", "index", ..] => RestoreStage::Index,
            ["alter", "table", ..] if is_pg_dumps && adds_a_key(words) && !has(["using", "index"]) => {
                RestoreStage::Index
            }
            ["refresh", ..] => RestoreStage::Refresh,
            _ => {
                is_remark = matches!(last, Some(RestoreStage::Data | RestoreStage::Index))
                    && (matches!(words, ["comment", ..] | ["alter", "index", ..] | ["select", .., "setval"])
                        || has(["cluster", "on"])
                        || has(["replica", "identity"]));
                last.filter(|_| is_remark).unwrap_or(RestoreStage::InOrder)
            }
        };
        goes_on |= follows_on && stage == RestoreStage::InOrder && last == Some(stage);
        match self.entries.last_mut().filter(|_| goes_on) {
            Some(entry) => entry.range.end = range.end,
            None => self.entries.push(DumpEntry { stage, is_remark, range, session: session.clone() }),
        }
    }

    pub fn note_effects_of_rows(&mut self) {
        self.rows_have_effects = true;
    }

    fn stage_of_rows(&mut self, table: String) -> RestoreStage {
        if self.filled.insert(table) && !self.rows_have_effects {
            RestoreStage::Data
        } else {
            RestoreStage::DataInOrder
        }
    }
}

fn adds_a_key(words: &[&str]) -> bool {
    words.windows(4).any(|four| matches!(four, ["add", "constraint", _, "primary" | "unique" | "exclude"]))
}
