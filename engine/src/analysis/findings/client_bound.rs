//! The server sat idle, waiting for a driver that was saturated or could not get a CPU.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::pace::{MOSTLY, is_client_bound, saturation};
use crate::store::Header;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let sides: Vec<usize> =
        all_sides(header).filter(|side| is_client_bound(header, case.case, case.record, *side)).collect();
    let Some(pace) = sides.first().and_then(|side| saturation(header, case.case, case.record, *side)) else {
        return Vec::new();
    };
    let (load, busy) = (case.case.point.load, format!("were {:.0} % busy", pace.busy * 100.0));
    let (state, cure) = if pace.starved > pace.busy || pace.starved_latency >= MOSTLY {
        (
            format!("{busy}, and were kept waiting for a CPU {:.0} % of the time", pace.starved * 100.0),
            "Stop the other work on this machine, or give pgversus more CPUs or a higher priority.",
        )
    } else if load.threads < load.clients.min(header.machine.cpus) {
        (busy, "Give the driver more threads with -j.")
    } else {
        (busy, "Move work from the script's meta commands into its SQL.")
    };
    let server = pace.server_cores.map(|cores| format!(" while the server used {cores:.2} cores"));
    let message = format!(
        "The driver, not the server, set the pace on {}: its threads {state}{}. That hides differences. {cure}",
        names(header, &sides),
        server.unwrap_or_default()
    );
    vec![(sides, message)]
}
