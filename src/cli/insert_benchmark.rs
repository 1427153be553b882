//! The flags that size the Insert Benchmark.

use crate::experiment::description::{Description, Written};
use crate::experiment::insert_benchmark::{DeleteShape, IndexCleanup, Preset};
use crate::experiment::values::{Pause, Rows, WholeSeconds};

const HEADING: &str = "Insert Benchmark (-b insert-benchmark; -c gives each client a table)";

#[derive(clap::Args, Default)]
#[command(next_help_heading = HEADING)]
pub struct InsertSizes {
    /// The sizes that are not given. cached and io-bound go by the machine's memory, and take hours [default: quick]
    #[arg(long, value_enum, ignore_case = true)]
    preset: Option<Preset>,
    /// Rows loaded in l.i0, over all tables [quick: 200k]
    #[arg(long, value_name = "N")]
    rows: Option<Written<Rows>>,
    /// Rows inserted, and deleted, in l.i1 and l.i2 [quick: a fifth of --rows]
    #[arg(long, value_name = "N")]
    write_rows: Option<Written<Rows>>,
    /// The length of each of the six query steps [quick: 1s]
    #[arg(long, value_name = "TIME")]
    step_time: Option<Written<WholeSeconds>>,
    /// The least time between l.i2 and qr100, with its VACUUM and checkpoint [quick: 0]
    #[arg(long, value_name = "TIME")]
    settle_time: Option<Written<Pause>>,
    /// For that VACUUM. With auto, it may skip the indexes from 14 on [default: on]
    #[arg(long, value_enum, ignore_case = true)]
    index_cleanup: Option<IndexCleanup>,
    /// range is the study's; subquery is the benchmark's since April 2024 [default: range]
    #[arg(long, value_enum, ignore_case = true)]
    delete_shape: Option<DeleteShape>,
}

impl InsertSizes {
    pub fn apply(&self, description: &mut Description) {
        fn set<T: Clone>(given: &Option<T>, place: &mut Option<T>) -> bool {
            *place = given.clone().or(place.take());
            given.is_some()
        }
        let mut table = description.insert_benchmark.clone().unwrap_or_default();
        let given = [
            set(&self.preset, &mut table.preset),
            set(&self.rows, &mut table.rows),
            set(&self.write_rows, &mut table.write_rows),
            set(&self.step_time, &mut table.step_time),
            set(&self.settle_time, &mut table.settle_time),
            set(&self.index_cleanup, &mut table.index_cleanup),
            set(&self.delete_shape, &mut table.delete_shape),
        ];
        if given.contains(&true) {
            description.insert_benchmark = Some(table);
        }
    }
}
