//! What a suite is made of.

use anyhow::Result;

/// Appends some rows as CSV, and returns how many. None means that the table is whole.
pub type RowWriter<'a> = Box<dyn FnMut(&mut Vec<u8>) -> u64 + Send + 'a>;

pub struct TableRows<'a> {
    pub table: &'static str,
    /// About so many, for the progress bar.
    pub count: u64,
    pub writer: RowWriter<'a>,
}

/// It copies the tables in, while their writers may still borrow what they need.
pub type TableLoader<'a> = dyn FnMut(Vec<TableRows>) -> Result<()> + 'a;

pub struct Suite {
    pub name: &'static str,
    /// What one unit of the scale is, in the plural.
    pub unit: &'static str,
    pub usual_scale: f64,
    pub takes_fractions: bool,
    pub bytes_per_scale: f64,
    /// Every report of it says this.
    pub notice: &'static str,
    /// Unless the user chose otherwise.
    pub settings: &'static [(&'static str, &'static str)],
    pub variables: &'static [(&'static str, &'static str)],
    /// Tables and functions.
    pub schema: &'static str,
    pub rows: fn(scale: f64, load: &mut TableLoader) -> Result<()>,
    /// One statement on each line. They run side by side once the rows are in.
    pub indexes: &'static str,
    pub steps: fn() -> Vec<SuiteStep>,
    /// A query that names each condition that the data must meet, and does not.
    pub check: Option<&'static str>,
}

/// One result.
#[derive(Default)]
pub struct SuiteStep {
    pub name: String,
    /// Steps are summed up by this.
    pub group: &'static str,
    /// Each with its name and weight.
    pub scripts: Vec<(String, String, Option<u32>)>,
    pub form: StepForm,
    /// In a sequence, VACUUM and a checkpoint come first.
    pub follows_settling: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum StepForm {
    #[default]
    Prepared,
    Unprepared,
    /// Plain SQL, which is treated like a user's query file.
    Query,
}

impl SuiteStep {
    pub fn of_one(name: &str, group: &'static str, text: String) -> Self {
        SuiteStep {
            name: name.to_owned(),
            group,
            scripts: vec![(name.to_owned(), text, None)],
            ..Self::default()
        }
    }
}

impl<'a> TableRows<'a> {
    /// `write` gets each of `rows`, and returns how many lines it made of it.
    pub fn of<T>(
        table: &'static str,
        count: u64,
        mut rows: impl Iterator<Item = T> + Send + 'a,
        mut write: impl FnMut(T, &mut Vec<u8>) -> u64 + Send + 'a,
    ) -> Self {
        const ROWS_AT_ONCE: usize = 500;
        let writer =
            move |out: &mut Vec<u8>| rows.by_ref().take(ROWS_AT_ONCE).map(|row| write(row, out)).sum();
        TableRows { table, count, writer: Box::new(writer) }
    }
}

/// One line of CSV, from `format!` arguments. It comes to 1, the count of its rows.
#[macro_export]
macro_rules! csv_line {
    ($out:expr, $($arguments:tt)*) => {{
        // Writing to memory cannot fail.
        let _ = std::io::Write::write_fmt($out, format_args!("{}\n", format_args!($($arguments)*)));
        1
    }};
}
