//! Gives a query's parameters the values of one row.

use crate::script::error::EvalError;
use crate::script::{Random, Rows, Slot, Value, Variables};
use anyhow::Result;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// For all clients and queries, since several may insert into one table.
static KEYS_COMMITTED: AtomicU64 = AtomicU64::new(0);
/// Keys that are rolled back need only differ within a few operations.
const KEYS_DRAWN: u64 = 1 << 24;

/// Makes a value that a unique index does not hold yet.
#[derive(Clone, Copy, Debug)]
pub enum NewKey {
    Above(i64),
    /// Hexadecimal digits take the place of its end, which suits a UUID too.
    OtherEnding,
}

#[derive(Clone, Debug, Default)]
pub struct QueryValues {
    pub rows: Arc<Rows>,
    /// By parameter, from 0.
    pub new_keys: Vec<(usize, NewKey)>,
}

/// Gives the parameters the values of one row, chosen at random.
#[derive(Clone, Debug)]
pub struct Draw {
    pub(super) slots: Vec<Slot>,
    pub(super) values: QueryValues,
    pub(super) commits: bool,
}

impl NewKey {
    pub fn with<T>(self, old: &[u8], serial: u64, take: impl FnOnce(&[u8]) -> T) -> T {
        const DIGITS: usize = 8;
        let mut buffer = std::io::Cursor::new([0; 256]);
        // Both fit.
        let _ = match self {
            NewKey::Above(highest) => {
                write!(buffer, "{}", Value::Int(highest.saturating_add_unsigned(serial + 1)))
            }
            NewKey::OtherEnding => {
                let old = str::from_utf8(old).unwrap_or_default();
                let kept = old.floor_char_boundary(old.len().saturating_sub(DIGITS).min(256 - DIGITS));
                write!(buffer, "{}{:08x}", &old[..kept], serial as u32)
            }
        };
        take(&buffer.get_ref()[..buffer.position() as usize])
    }
}

impl Draw {
    /// If it `is_repeatable`, the same stream gives the same keys, as a comparison of results needs.
    pub fn apply(
        &self,
        variables: &mut Variables,
        random: &mut Random,
        is_repeatable: bool,
    ) -> Result<(), EvalError> {
        let QueryValues { rows, new_keys } = &self.values;
        if self.slots.is_empty() {
            return Ok(());
        }
        let Some(last) = rows.count().checked_sub(1) else {
            return Err(EvalError::new(format_args!("the query's parameters have not been read")));
        };
        let row = rows.get(random.up_to(last as u64) as usize, self.slots.len());
        let serial = match self.commits && !is_repeatable {
            _ if new_keys.is_empty() => 0,
            true => KEYS_COMMITTED.fetch_add(1, Ordering::Relaxed),
            false => random.up_to(KEYS_DRAWN),
        };
        for (index, (slot, value)) in self.slots.iter().zip(row).enumerate() {
            match (value, new_keys.iter().find(|(parameter, _)| *parameter == index)) {
                (Some(old), Some((_, key))) => key.with(old, serial, |new| variables.set_text(*slot, new)),
                (Some(text), None) => variables.set_text(*slot, text),
                (None, _) => variables.unset(*slot),
            }
        }
        Ok(())
    }
}
