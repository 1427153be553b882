//! What DDL will cost the system catalogs, and what is to be done about a live database's.

use crate::experiment::soak::Ddl;
use crate::store::{Bloat, DdlRecord, Relation, Run};

const PAGE_HEADER: f64 = 24.0;
/// Between fewer new pages, the rounding to whole runs would matter.
const FEWEST_PAGES: u64 = 3;
/// A smaller catalog is read in no time, however empty.
const LEAST_WASTED_BYTES: u64 = 2_000_000;

/// One file of DDL on one side.
pub struct Footprint<'a> {
    pub workload: &'a str,
    pub side: usize,
    pub ddl: &'a Ddl,
    pub record: &'a DdlRecord,
    /// Largest first.
    pub costs: Vec<Cost<'a>>,
}

/// To one catalog.
pub struct Cost<'a> {
    pub catalog: &'a str,
    pub rows: u64,
    pub bytes: f64,
    pub rows_per_page: f64,
    pub source: DensitySource,
    /// For each run. None unless the repeats showed it.
    pub index_bytes: Option<f64>,
    pub toast_bytes: Option<f64>,
    /// Where the old versions of the rows that the DDL updates stay too.
    rows_per_unpruned_page: f64,
    /// The rows that the repeats showed to fit into the pages that were there.
    free_rows: f64,
    block_bytes: u64,
}

/// Of the rows per page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DensitySource {
    Given,
    Repeats,
    RowWidth,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Projection {
    pub times: u64,
    pub rows: u64,
    pub pages: u64,
    pub bytes: u64,
}

impl Cost<'_> {
    /// If nothing is vacuumed meanwhile.
    pub fn after(&self, times: u64) -> Projection {
        let rows = self.rows.saturating_mul(times);
        let pages = ((rows as f64 - self.free_rows).max(0.0) / self.rows_per_page).ceil() as u64;
        Projection { times, rows, pages, bytes: pages.saturating_mul(self.block_bytes) }
    }

    /// If nothing can be pruned, as under an old transaction. None if that comes to no more.
    pub fn bytes_if_all_kept(&self, times: u64) -> Option<u64> {
        let kept =
            Cost { rows_per_page: self.rows_per_unpruned_page, free_rows: 0.0, ..*self }.after(times).bytes;
        (self.source != DensitySource::Given && self.rows_per_page > 1.1 * self.rows_per_unpruned_page)
            .then_some(kept)
    }
}

pub(super) fn footprints(run: &Run) -> Vec<Footprint<'_>> {
    let mut all = Vec::new();
    for (case, measured) in run.header.experiment.cases().zip(&run.cases) {
        let sides = measured.rounds.iter().flat_map(|round| round.sides.iter().enumerate());
        all.extend(sides.filter_map(|(side, measurement)| {
            let (ddl, record) = (case.workload.ddl()?, measurement.totals.ddl.as_ref()?);
            Some(Footprint { workload: &case.workload.name, side, ddl, record, costs: costs(ddl, record) })
        }));
    }
    all
}

/// From the first new page to the last, so that neither the room that was free before nor a half-full page counts.
fn runs_per_page(steps: &[(u64, Relation)], block_bytes: u64) -> Option<f64> {
    let mut new_pages = steps.windows(2).filter(|pair| pair[1].1.bytes > pair[0].1.bytes).map(|pair| pair[1]);
    let ((first_run, first), (last_run, last)) = (new_pages.next()?, new_pages.next_back()?);
    let pages = (last.bytes - first.bytes) / block_bytes;
    (pages >= FEWEST_PAGES).then(|| (last_run - first_run) as f64 / pages as f64)
}

fn costs<'a>(ddl: &Ddl, record: &'a DdlRecord) -> Vec<Cost<'a>> {
    let block_bytes = record.block_bytes.max(1);
    let mut costs = Vec::from_iter(record.additions.iter().map(|(catalog, addition)| {
        let steps = record.growth.get(catalog).filter(|_| record.repeats > 0).map_or(&[][..], Vec::as_slice);
        let by_width = ((block_bytes as f64 - PAGE_HEADER) / addition.row_bytes).floor().max(1.0);
        let (rows_per_page, source) = match (ddl.rows_per_page, runs_per_page(steps, block_bytes)) {
            (Some(given), _) => (given, DensitySource::Given),
            (_, Some(runs)) => (addition.rows as f64 * runs, DensitySource::Repeats),
            _ => (by_width, DensitySource::RowWidth),
        };
        let last_new_page =
            steps.windows(2).rfind(|pair| pair[1].1.bytes > pair[0].1.bytes).map(|pair| pair[1]);
        let free_rows = steps.first().zip(last_new_page).map(|((_, first), (run, last))| {
            let filled = ((last.bytes - first.bytes) / block_bytes).saturating_sub(1);
            ((run * addition.rows) as f64 - filled as f64 * rows_per_page).max(0.0)
        });
        let per_run = |bytes: fn(&Relation) -> u64| {
            let grown = bytes(&steps.last()?.1).saturating_sub(bytes(&steps.first()?.1));
            Some(grown as f64 / record.repeats as f64)
        };
        Cost {
            catalog,
            rows: addition.rows,
            bytes: addition.rows as f64 * addition.row_bytes,
            rows_per_page,
            source,
            index_bytes: per_run(|it| it.index_bytes),
            toast_bytes: per_run(|it| it.toast_bytes),
            rows_per_unpruned_page: by_width * addition.rows as f64
                / (addition.rows + addition.updates) as f64,
            free_rows: free_rows.filter(|_| source == DensitySource::Repeats).unwrap_or(0.0),
            block_bytes,
        }
    }));
    costs.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
    costs
}

/// What takes the room in a catalog that is mostly not live rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waste {
    DeadRows,
    FreeSpace,
}

impl Waste {
    /// None if it is not bloated, or that cannot be told.
    pub fn of(bloat: &Bloat) -> Option<Self> {
        let (size, dead_rows) = (bloat.relation.bytes, bloat.relation.dead_rows);
        // Without the rows' width, the live ones are given their share of the whole.
        let live = bloat.live_bytes.unwrap_or(size / (bloat.live_rows + dead_rows).max(1) * bloat.live_rows);
        let wasted = size.saturating_sub(live);
        let is_mostly_free =
            bloat.free_bytes.is_some_and(|free| free * 2 > wasted) && dead_rows < bloat.live_rows.max(1000);
        (wasted >= LEAST_WASTED_BYTES && wasted * 2 >= size).then_some(if is_mostly_free {
            Waste::FreeSpace
        } else {
            Waste::DeadRows
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Addition;

    #[test]
    fn the_published_projection_is_repeated_to_the_page() {
        let additions =
            [("pg_attribute".to_owned(), Addition { rows: 173, updates: 0, row_bytes: 148.0 })].into();
        let record = DdlRecord { block_bytes: 8192, additions, ..DdlRecord::default() };
        let after =
            |rows_per_page, times| costs(&Ddl { times: Vec::new(), rows_per_page }, &record)[0].after(times);
        assert_eq!(
            [1000, 60_000, 100_000].map(|times| after(Some(23.0), times).pages),
            [7522, 451_305, 752_174]
        );
        assert_eq!(after(None, 55), Projection { times: 55, rows: 9515, pages: 173, bytes: 173 * 8192 });
    }
}
