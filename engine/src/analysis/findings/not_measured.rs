//! What could not be measured, because a server is not ours or the driver is not.

use super::sides::{Found, all_sides, names};
use crate::experiment::Access;
use crate::store::Header;

pub fn find(header: &Header) -> Found {
    let existing = |side: &usize| header.sides[*side].existing.as_ref();
    let existing_sides: Vec<usize> = all_sides(header).filter(|side| existing(side).is_some()).collect();
    let mut found = Vec::new();
    if !existing_sides.is_empty() {
        let instance = |side| existing(&side).map(|existing| &existing.instance);
        let luck = match all_sides(header).all(|side| instance(side) == instance(0)) {
            true => "",
            false => {
                " The interval leaves out what differs from one start of a server to the next, \
                 often 2 %, so a smaller difference may be luck."
            }
        };
        let data = match header.experiment.access {
            Access::WriteInPlace => {
                " The data was not restored, so each round met what the earlier ones wrote."
            }
            _ => "",
        };
        let message = format!(
            "On {}, rounds reconnected instead of restarting, since the server is not ours.{luck} \
             Server CPU, I/O, buffers, WAL, checkpoints, autovacuum, the log and other people's load were not measured there; \
             work that writes leave behind may fall on another side's time, or on none.{data}",
            names(header, &existing_sides)
        );
        found.push((existing_sides.clone(), message));
    }
    let sending = |mode: &str| {
        let sends = |side: &usize| {
            existing(side)
                .is_some_and(|found| found.sends_settings && found.pool_mode.as_deref() == Some(mode))
        };
        Some(Vec::from_iter(existing_sides.iter().copied().filter(sends))).filter(|sides| !sides.is_empty())
    };
    if let Some(sides) = sending("transaction") {
        let message = format!(
            "The scripts were not measured by themselves. Behind the transaction pooler of {}, \
             each transaction began with SET LOCAL. \
             Every side on the simple protocol sent as many such statements, which dilutes the ratio a little.",
            names(header, &sides)
        );
        found.push((sides, message));
    }
    if let Some(sides) = sending("session").filter(|_| header.experiment.driving.reconnect) {
        let message = format!(
            "Connecting was not measured by itself. Behind the session pooler of {}, \
             each new connection also made and undid its settings. \
             That is two more round trips, which count against it.",
            names(header, &sides)
        );
        found.push((sides, message));
    }
    if header.pgbench_version.is_some() {
        found.push((all_sides(header).collect(), "pgbench reports no latency percentiles.".to_owned()));
    }
    found
}
