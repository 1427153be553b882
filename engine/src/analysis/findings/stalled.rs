//! During a soak, connections or the workload were held up.

use super::sides::{Found, all_sides, names};
use crate::analysis::Aspect;
use crate::analysis::case::JudgedCase;
use crate::store::{Header, Victim};
use crate::words;
use std::time::Duration;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let span = |seconds: f64| words::span(Duration::from_secs_f64(seconds.max(0.0)));
    let on_side = |side: usize| {
        let record = case.worst_soak(side, Aspect::Stalls)?.record;
        let longest = record.stalls.iter().max_by(|a, b| a.seconds().total_cmp(&b.seconds()))?;
        let cause = match &longest.blockage {
            Some(blockage) => {
                let queue = blockage
                    .queued_mode
                    .as_ref()
                    .map(|mode| format!(" They queued behind a request for {mode}."));
                let cure = match (
                    blockage.is_a_catalog,
                    blockage.holder_statement.as_ref().is_some_and(|it| it.contains("VACUUM")),
                ) {
                    (true, true) => {
                        " A vacuum takes that lock to shrink the file, for longer the more bloated it is."
                    }
                    (true, false) => {
                        " A connection needs the catalogs whenever it meets a table for the first time."
                    }
                    _ => "",
                };
                format!(
                    "The cause was {}, held by {}.{}{cure}",
                    blockage.lock(),
                    blockage.holder(),
                    queue.unwrap_or_default()
                )
            }
            None if longest.held_up.contains(&Victim::OpenConnections) => {
                "The look at the locks was held up too. The cause may be a lock on a catalog, the disk or the CPUs.".to_owned()
            }
            None => {
                "No lock was seen, which leaves the disk, the CPUs or the server's internal locks.".to_owned()
            }
        };
        let others = match record.stalls.len() + record.shorter_stalls as usize {
            1 => String::new(),
            count => format!(" That was the longest of {count} stalls."),
        };
        let message = format!(
            "On {}, {} waited for {}, {} into the soak. {cause}{others}",
            names(header, &[side]),
            longest.victims(),
            span(longest.seconds()),
            span(longest.start)
        );
        Some((vec![side], message))
    };
    all_sides(header).filter_map(on_side).collect()
}
