//! Gives a query's parameters the values of one row.

use crate::script::error::EvalError;
use crate::script::{Random, Rows, Slot, Variables};
use anyhow::Result;
use std::sync::Arc;

/// Gives the parameters the values of one row, chosen at random.
#[derive(Clone, Debug)]
pub struct Draw {
    pub(super) slots: Vec<Slot>,
    pub(super) rows: Arc<Rows>,
}

impl Draw {
    pub fn apply(&self, variables: &mut Variables, random: &mut Random) -> Result<(), EvalError> {
        if self.slots.is_empty() {
            return Ok(());
        }
        let Some(last) = self.rows.count().checked_sub(1) else {
            return Err(EvalError::new(format_args!("the query's parameters have not been read")));
        };
        let row = self.rows.get(random.up_to(last as u64) as usize, self.slots.len());
        for (slot, value) in self.slots.iter().zip(row) {
            match value {
                Some(text) => variables.set_text(*slot, text),
                None => variables.unset(*slot),
            }
        }
        Ok(())
    }
}
