//! `\gset` and `\aset`: the columns of a result become variables.

use super::Fault;
use crate::script::{self, Capture, Names, Variables};
use crate::wire::{Frame, column_names, row_values, tag};

/// The latest statement's result, as far as a capture needs it.
#[derive(Default)]
pub struct Captured {
    description: Vec<u8>,
    last_row: Vec<u8>,
    rows: u64,
    complete: bool,
    name: String,
}

impl Captured {
    pub fn begin(&mut self) {
        (self.rows, self.complete) = (0, false);
    }

    pub fn take(
        &mut self,
        frame: Frame,
        capture: &Capture,
        names: &Names,
        variables: &mut Variables,
    ) -> Result<(), Fault> {
        let starts_a_result = matches!(frame.tag, tag::ROW_DESCRIPTION | tag::COMMAND_COMPLETE);
        if self.complete && starts_a_result {
            self.begin();
        }
        match frame.tag {
            tag::ROW_DESCRIPTION => frame.body.clone_into(&mut self.description),
            tag::DATA_ROW => {
                frame.body.clone_into(&mut self.last_row);
                self.rows += 1;
            }
            tag::COMMAND_COMPLETE => {
                self.complete = true;
                if capture.all && self.rows > 0 {
                    self.store(capture, names, variables)?;
                }
            }
            tag::READY if !capture.all && self.rows == 1 => self.store(capture, names, variables)?,
            tag::READY if !capture.all => {
                return Err(Fault::Script(format!("\\gset needs exactly one row, and got {}", self.rows)));
            }
            _ => {}
        }
        Ok(())
    }

    fn store(&mut self, capture: &Capture, names: &Names, variables: &mut Variables) -> Result<(), Fault> {
        for (column, value) in column_names(&self.description).zip(row_values(&self.last_row)) {
            self.name.clone_from(&capture.prefix);
            self.name.push_str(&String::from_utf8_lossy(column));
            // A name that no script mentions has no slot, and no reader.
            match names.find(&self.name) {
                _ if !script::is_valid_name(&self.name) => {
                    return Err(Fault::Script(format!(
                        "`{}` cannot be a variable's name\nhint: name the column with AS",
                        self.name
                    )));
                }
                Some(slot) => variables.set_text(slot, value.unwrap_or_default()),
                None => {}
            }
        }
        Ok(())
    }
}
