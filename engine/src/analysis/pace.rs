//! Whether the driver set the pace, and not the server.

use crate::experiment::{Case, Placement};
use crate::stats::Quotient;
use crate::store::{CaseRecord, Header, Totals, Waits};

/// A thread this busy has no time left to send more.
const SATURATED: f64 = 0.9;

/// A thread that shares its core cannot look that busy. There it is enough that it does most of
/// the work, and is not nearly always waiting.
const BUSY: f64 = 0.25;

/// In place of that, where the time that a thread stood in line for a CPU counts, or the server's work is only sampled.
pub const MOSTLY: f64 = 0.5;

const TIMES_THE_SERVERS_WORK: f64 = 2.0;

/// How one side's time was spent on one machine.
pub struct Pace {
    /// That the driver can use.
    cores: f64,
    /// Shares of a driver thread's time: on a CPU, in line for one, and there behind something other than the server.
    pub busy: f64,
    waited: f64,
    pub starved: f64,
    /// The share of the latency that it was so kept, if the ratio is made of latencies.
    pub starved_latency: f64,
    /// None on an existing server, unless its backends can be seen on this machine.
    pub server_cores: Option<f64>,
    /// How many backends had work, on average.
    occupied: f64,
}

impl Pace {
    fn of(header: &Header, case: Case, plan: Option<&Placement>, record: &CaseRecord, side: usize) -> Self {
        let (load, cpus) = (case.point.load, header.machine.cpus);
        let per_second = |amount: fn(&Totals) -> Option<f64>| {
            record.value(side, |it| {
                amount(it).map_or(Quotient::default(), |sum| Quotient::new(sum, it.seconds))
            })
        };
        let sighted = |count: fn(&Waits) -> u64| {
            let mean = |waits: &Waits| Quotient::new(count(waits) as f64, waits.samples as f64);
            record.value(side, |totals| totals.evidence.waits.as_ref().map_or(Quotient::default(), mean))
        };
        let drivers_cpus = match &header.experiment.method.placement {
            Some(Placement::Pinned { driver, .. }) => driver.count(),
            _ => cpus,
        };
        // Threads beyond the CPUs that they may use add nothing.
        let cores = load.threads.min(drivers_cpus).max(1) as f64;
        let busy = per_second(|totals| Some(totals.client_cpu_seconds)).unwrap_or(0.0) / cores;
        let is_remote = header.sides[side].existing.as_ref().is_some_and(|it| !it.on_this_machine);
        let server_cores =
            per_second(|totals| totals.server_cpu_seconds.or(totals.local_backends_cpu_seconds))
                .filter(|_| !is_remote);

        let waited =
            per_second(|totals| Some(totals.client_wait_seconds)).unwrap_or(0.0) / load.threads as f64;
        let starved = if plan == Some(&Placement::OneCore) {
            // Whatever else runs on that core holds up the backend just as much.
            0.0
        } else if is_remote {
            waited
        } else {
            // To stand in line behind a backend is to wait for the server. Samples miss much of a short statement.
            let running = server_cores.or(sighted(|waits| waits.running)).unwrap_or(0.0);
            (waited - running / load.clients.min(cpus).max(1) as f64).max(0.0)
        };
        let in_flight = per_second(|totals| totals.backlog.and(totals.latency_seconds));
        // Unseen, the server may have had every client's work whenever the driver had none.
        let at_most = load.clients as f64 * (1.0 - busy - starved);
        let occupied = sighted(|waits| waits.running + waits.events.values().sum::<u64>()).unwrap_or(at_most);
        Pace {
            cores,
            busy,
            waited,
            starved,
            starved_latency: in_flight.map_or(0.0, |operations| starved * load.threads as f64 / operations),
            server_cores,
            occupied: occupied.max(server_cores.unwrap_or(0.0)),
        }
    }

    fn is_the_drivers(&self) -> bool {
        let outweighs = |share: f64, server: f64| share * self.cores >= TIMES_THE_SERVERS_WORK * server;
        let held = self.busy + self.starved;
        held >= SATURATED
            || (self.busy + self.waited >= BUSY
                && self.server_cores.is_some_and(|server| outweighs(self.busy, server)))
            || (held >= MOSTLY && outweighs(held, self.occupied))
            || self.starved_latency >= MOSTLY
    }
}

pub fn is_client_bound(header: &Header, case: Case, record: &CaseRecord, side: usize) -> bool {
    saturation(header, case, record, side).is_some()
}

/// On the first machine where the driver set the pace.
pub fn saturation(header: &Header, case: Case, record: &CaseRecord, side: usize) -> Option<Pace> {
    let placement = record.plan.as_ref().map(|plan| &plan.placement);
    // A job's program is part of what is measured.
    record
        .views()
        .map(|view| Pace::of(header, case, placement, &view, side))
        .find(Pace::is_the_drivers)
        .filter(|_| case.workload.job().is_none())
}
