//! The raw rounds: one row for each side in each round.

use crate::analysis::Analysis;
use crate::store::Activity;
use anyhow::Result;
use std::collections::BTreeSet;

const FIGURES: [&str; 22] = [
    "round",
    "start_order",
    "seed",
    "operations",
    "seconds",
    "rate",
    "failed",
    "skipped",
    "latency_mean_us",
    "latency_p50_us",
    "latency_p99_us",
    "server_cpu_seconds",
    "client_cpu_seconds",
    "wal_bytes",
    "server_system_cpu_seconds",
    "context_switches",
    "read_bytes",
    "write_bytes",
    "server_memory_bytes",
    "buffers_per_op",
    "buffer_reads_per_op",
    "temp_bytes_per_op",
];

pub fn rounds(analysis: &Analysis) -> Result<String> {
    let params = BTreeSet::from_iter(
        analysis.cases.iter().flat_map(|case| &case.params).map(|param| param.name.as_str()),
    );
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(
        ["run", "workload"]
            .iter()
            .chain(&params)
            .chain(&["side"])
            .chain(&FIGURES)
            .chain(&["layout", "machine"]),
    )?;
    for case in &analysis.cases {
        let value = |name: &&str| {
            case.params.iter().find(|param| param.name == *name).map_or("", |param| &param.value)
        };
        for (number, round) in case.record.rounds.iter().enumerate() {
            for (side, measurement) in round.sides.iter().enumerate() {
                // A side that timed out takes no part in later rounds.
                let Some(order) = round.conditions.start_order.iter().position(|started| *started == side)
                else {
                    continue;
                };
                let (totals, [p50, p99]) =
                    (&measurement.totals, case.metrics.quantiles_in_round(side, number));
                let counts = [number as u64 + 1, order as u64 + 1, round.conditions.seed, totals.succeeded];
                let (used, counted) = (
                    totals.evidence.resources,
                    totals.evidence.counted.filter(|counted| counted.operations > 0),
                );
                let each = |count: fn(Activity) -> Option<u64>| {
                    counted.and_then(|it| Some(count(it.activity)? as f64 / it.operations as f64))
                };
                let figures = [
                    Some(totals.seconds),
                    totals.rate().value(),
                    Some(totals.failed as f64),
                    Some(totals.skipped() as f64),
                    totals
                        .latency_seconds
                        .filter(|_| totals.succeeded > 0)
                        .map(|sum| sum * 1e6 / totals.succeeded as f64),
                    p50,
                    p99,
                    totals.server_cpu_seconds,
                    Some(totals.client_cpu_seconds),
                    totals.wal_bytes.map(|bytes| bytes as f64),
                    used.map(|used| used.system_seconds()),
                    used.and_then(|used| Some(used.context_switches? as f64)),
                    used.and_then(|used| Some(used.read_bytes? as f64)),
                    used.and_then(|used| Some(used.write_bytes? as f64)),
                    used.map(|used| used.memory_bytes as f64),
                    each(|activity| Some(activity.buffers)),
                    each(|activity| Some(activity.buffer_reads)),
                    each(|activity| activity.temp_bytes),
                ];
                let names = [analysis.run.id.as_str(), &case.case.workload.name]
                    .into_iter()
                    .chain(params.iter().map(value));
                let texts =
                    names.chain([analysis.run.header.experiment.sides[side].name.as_str()]).map(as_text);
                let figures = figures.map(|figure| {
                    figure.map(|figure| ((figure * 1e9).round() / 1e9).to_string()).unwrap_or_default()
                });
                let places =
                    [round.conditions.layout, analysis.run.merged.as_ref().map(|_| round.conditions.machine)];
                let places =
                    places.map(|place| place.map(|place| (place + 1).to_string()).unwrap_or_default());
                writer.write_record(
                    texts.chain(counts.map(|count| count.to_string())).chain(figures).chain(places),
                )?;
            }
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet would run what begins like a formula.
fn as_text(text: &str) -> String {
    match text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err() {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}
