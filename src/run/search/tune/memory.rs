//! The most memory that a configuration can take with all clients busy. No I/O.

use super::symptoms::Symptoms;
use crate::experiment::Setting;
use crate::server;

/// The rest is for the system and its page cache.
pub const SHARE_FOR_THE_SERVER: f64 = 0.8;
/// More memory may bring another plan, and a function's plans are not seen.
const FEWEST_NODES: usize = 2;

/// With `change` made to the settings that `symptoms` has.
pub fn needed(symptoms: &Symptoms, change: Option<(&str, &str)>) -> f64 {
    let amount = |name: &str| match change {
        // A number without a unit is in pages or in kilobytes.
        Some((changed, value)) if changed == name => {
            let unit = if name.ends_with("_buffers") {
                8192.0
            } else if name.ends_with("_mem") {
                1024.0
            } else {
                1.0
            };
            Setting::amount(value).unwrap_or(0.0)
                * if Setting::least_unit(value).is_empty() { unit } else { 1.0 }
        }
        _ => symptoms.amount(name),
    };
    let clients = symptoms.clients as f64;
    let is_shared = |name: &&String| name.ends_with("_buffers") && *name != "temp_buffers";
    let shared: f64 = symptoms.settings.keys().filter(is_shared).map(|name| amount(name).max(0.0)).sum();
    let pool =
        ["max_parallel_workers", "max_worker_processes"].map(amount).into_iter().filter(|most| *most > 0.0);
    let workers = pool.fold(clients * amount("max_parallel_workers_per_gather"), f64::min);
    let for_a_node = amount("work_mem") * amount("hash_mem_multiplier").max(1.0);
    let for_a_backend = for_a_node * symptoms.nodes_with_memory.max(FEWEST_NODES) as f64;
    let for_autovacuum = Some(amount("autovacuum_work_mem")).filter(|own| *own > 0.0);
    let maintainers = if symptoms.maintains() { clients } else { 1.0 };
    shared
        + server::backend_bytes(symptoms.clients) as f64
        + (clients + workers) * for_a_backend
        + clients * amount("temp_buffers")
        + maintainers * amount("maintenance_work_mem")
        + amount("autovacuum_max_workers") * for_autovacuum.unwrap_or(amount("maintenance_work_mem"))
}

/// A start that is beyond the limit may still be changed in ways that take no more.
pub fn allows(symptoms: &Symptoms, change: (&str, &str), memory_bytes: u64) -> bool {
    needed(symptoms, Some(change)) <= needed(symptoms, None).max(memory_bytes as f64 * SHARE_FOR_THE_SERVER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_mem_counts_for_every_client_worker_and_node() {
        let settings = [
            ("shared_buffers", "1GB"),
            ("work_mem", "4MB"),
            ("hash_mem_multiplier", "2"),
            ("max_parallel_workers_per_gather", "2"),
            ("max_parallel_workers", "8"),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let symptoms = Symptoms { settings, clients: 12, nodes_with_memory: 3, ..Symptoms::default() };
        let more =
            |value| (needed(&symptoms, Some(("work_mem", value))) - needed(&symptoms, None)) / 1048576.0;
        assert_eq!([more("5MB"), more("5120")], [(12.0 + 8.0) * 3.0 * 2.0; 2]);
        let fits = |name, value| allows(&symptoms, (name, value), 8 << 30);
        assert_eq!([fits("work_mem", "32MB"), fits("work_mem", "64MB")], [true, false]);
        assert_eq!([fits("shared_buffers", "4GB"), fits("shared_buffers", "900000")], [true, false]);
        assert!(allows(&symptoms, ("random_page_cost", "1.1"), 1 << 20));
    }
}
