//! pgbench's progress lines. They have a thread of their own, so they go on through a stall.

use super::figures::BenchFigures;
use super::plan::BenchPlan;
use crate::progress;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// `intervals` has each thread's figures since the last line.
pub fn during<T>(plan: &BenchPlan, intervals: &[Mutex<BenchFigures>], work: impl FnOnce() -> T) -> T {
    let Some(period) = plan.progress else {
        return work();
    };
    let (running, ended) = mpsc::channel::<()>();
    let start = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut last = start;
            loop {
                // Lines that were missed are not made up for.
                let next = start + period * ((last - start).div_duration_f64(period) as u32 + 1);
                let waited = ended.recv_timeout(next.saturating_duration_since(Instant::now()));
                let now = Instant::now();
                if now >= next {
                    let take = |interval: &Mutex<BenchFigures>| {
                        std::mem::take(&mut *interval.lock().unwrap_or_else(PoisonError::into_inner))
                    };
                    progress::note(&line(
                        plan,
                        &BenchFigures::total(intervals.iter().map(take)),
                        now - start,
                        now - last,
                    ));
                    last = now;
                }
                if waited != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        let _running = running;
        work()
    })
}

fn line(plan: &BenchPlan, figures: &BenchFigures, elapsed: Duration, length: Duration) -> String {
    let time = match plan.progress_timestamps {
        true => format!("{:.3}", super::log::unix_time().as_secs_f64()),
        false => format!("{:.1}", elapsed.as_secs_f64()),
    };
    let mut line = format!(
        "progress: {time} s, {:.1} tps, lat {:.3} ms stddev {:.3}, {} failed",
        figures.succeeded() as f64 / length.as_secs_f64(),
        figures.latency.mean_ms(),
        figures.latency.deviation_ms(),
        figures.failed()
    );
    let driving = plan.options.driving;
    line.extend(driving.rate.map(|_| format!(", lag {:.3} ms", figures.lag.mean_ms())));
    line.extend(driving.rate.and(driving.latency_limit).map(|_| format!(", {} skipped", figures.skipped)));
    line.extend(
        (driving.max_tries != 1)
            .then(|| format!(", {} retried, {} retries", figures.retried, figures.retries)),
    );
    line
}
