//! When a freshly started server has warmed up.
//!
//! Throughput is too noisy to tell, so this watches the two causes of a slow start, which can be
//! counted exactly: page faults, as buffers fill and each backend maps them; and WAL, since the
//! first change to a page after a checkpoint logs the whole page.

use std::time::Duration;

/// A stretch of the pilot.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: Duration,
    pub end: Duration,
    pub operations: u64,
    pub page_faults: u64,
    pub wal_bytes: u64,
}

struct Signal {
    count: fn(&Window) -> u64,
    /// A rate per second that costs under about 1 % of a core.
    negligible: f64,
    /// What is left of it, against the start, when it no longer matters.
    faded: f64,
    /// Before this, a slow decline would pass for a level.
    earliest_level: Duration,
}

const PAGE_FAULTS: Signal = Signal {
    count: |window| window.page_faults,
    negligible: 3000.0,
    faded: 0.01,
    earliest_level: Duration::from_millis(250),
};
const WAL: Signal = Signal {
    count: |window| window.wal_bytes,
    negligible: 1e6,
    faded: 0.2,
    earliest_level: Duration::from_secs(1),
};

/// A signal that keeps this share of its value while the time doubles is level.
const LEVEL: f64 = 0.93;

/// How long the server took to settle, or None if it has not yet.
pub fn settled_after(windows: &[Window]) -> Option<Duration> {
    Some(PAGE_FAULTS.settled_after(windows)?.max(wal_settled_after(windows)?))
}

pub fn wal_settled_after(windows: &[Window]) -> Option<Duration> {
    WAL.settled_after(windows)
}

impl Signal {
    fn settled_after(&self, windows: &[Window]) -> Option<Duration> {
        let per_operation = |window: &Window| (self.count)(window) as f64 / window.operations.max(1) as f64;
        let at_first = per_operation(windows.first()?);
        windows.iter().find_map(|window| {
            let per_second = (self.count)(window) as f64 / (window.end - window.start).as_secs_f64();
            if per_second < self.negligible || per_operation(window) < self.faded * at_first {
                return Some(window.start);
            }
            let halfway = windows.iter().rfind(|earlier| earlier.end <= window.end / 2)?;
            let level =
                window.end >= self.earliest_level && per_operation(window) >= LEVEL * per_operation(halfway);
            level.then_some(halfway.start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten seconds at 5000 operations a second, with WAL per operation given by the time.
    fn writer(wal_per_operation: impl Fn(f64) -> f64) -> Vec<Window> {
        let window = |tenth: u64| Window {
            start: Duration::from_millis(tenth * 100),
            end: Duration::from_millis(tenth * 100 + 100),
            operations: 500,
            page_faults: 0,
            wal_bytes: (500.0 * wal_per_operation(tenth as f64 / 10.0)) as u64,
        };
        (0..100).map(window).collect()
    }

    #[test]
    fn full_page_writes_are_waited_out() {
        // 500 + 10,000 e^(-t/2) falls below a fifth of 10,500 at t = 3.67.
        let windows = writer(|time| 500.0 + 10_000.0 * (-time / 2.0).exp());
        assert_eq!(settled_after(&windows), Some(Duration::from_millis(3700)));
        assert_eq!(settled_after(&windows[..30]), None);
    }

    #[test]
    fn a_cost_that_stays_is_not_warm_up() {
        assert!(settled_after(&writer(|_| 10_000.0)).unwrap() <= Duration::from_millis(500));
    }

    #[test]
    fn a_reader_with_warm_buffers_needs_none() {
        assert_eq!(settled_after(&writer(|_| 0.0)), Some(Duration::ZERO));
    }
}
