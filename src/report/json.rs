//! The JSON that scripts read. Fields may be added, and are never renamed or removed.

use super::{
    conclusion, ddl, evidence, gate, insert_benchmark, live, machines, queries, soak, suite, sweep, upgrade,
    workload,
};
use crate::analysis::{Analysis, Comparison, Finding, JudgedCase, Metric, Pairing, Verdict};
use crate::report::json_parts::params;
use crate::report::json_parts::timeline;
use crate::store::{CommandTally, Ending, Totals};
use serde_json::{Map, Value, json};

pub const FORMAT: u32 = 1;

pub fn run(analysis: &Analysis) -> Value {
    let header = &analysis.run.header;
    let sides = header.experiment.sides.iter().zip(&header.sides).enumerate().map(|(index, (side, record))| {
        json!({
            "name": side.name,
            "version": record.build.version,
            "banner": record.banner,
            "source": record.build.source,
            "changes": record.build.changes,
            "extensions": record.build.extensions,
            "settings": header.experiment.settings_of(side).values,
            "pg_upgrade": upgrade::json(header, index),
            "existing": record.existing.as_ref().map(|existing| json!({ "pool_mode": existing.pool_mode, "tls": existing.encrypted })),
        })
    });
    let results = analysis.cases.iter().flat_map(|case| match &case.comparisons[..] {
        [] => vec![result(analysis, case, None)],
        comparisons => {
            comparisons.iter().map(|comparison| result(analysis, case, Some(comparison))).collect()
        }
    });
    let mut run = json!({
        "format": FORMAT,
        "run": Some(&analysis.run.id).filter(|id| !id.is_empty()),
        "complete": analysis.run.complete,
        "started": header.started,
        "seed": header.seed,
        "margin": header.experiment.method.margin,
        "machine": header.machine,
        "shard": header.experiment.shard,
        "machines": analysis.run.merged.as_ref().map(|merged| &merged.machines),
        "missing_shards": analysis.run.merged.as_ref().map(|merged| &merged.missing),
        "driver": header.experiment.driver,
        "pgbench_version": header.pgbench_version,
        "title": header.experiment.title,
        "published": Value::from_iter(analysis.beside_published().iter().map(pairing)),
        "sides": Value::from_iter(sides),
        "results": Value::from_iter(results),
        "sweep": sweep::json(analysis),
        "findings": Value::from_iter(analysis.findings.iter().map(|found| finding(analysis, found))),
    });
    let more = conclusion::json(analysis)
        .into_iter()
        .chain(ddl::json(analysis))
        .chain(live::json(analysis))
        .chain(queries::json(analysis))
        .chain(workload::json(analysis))
        .chain(suite::json(analysis))
        .chain(super::cure::json(analysis))
        .chain(gate::json(analysis));
    more.for_each(|(key, value)| run[key] = value);
    run
}

/// Without a comparison, the baseline is the only side.
fn result(analysis: &Analysis, case: &JudgedCase, comparison: Option<&Comparison>) -> Value {
    let side = comparison.map_or(0, |comparison| comparison.side);
    let baseline = comparison.map(|_| 0);
    let interval = comparison.and_then(|comparison| comparison.interval);
    let metric = |metric: Metric| {
        let interval = baseline.and_then(|_| case.metrics.interval(metric, side));
        let values = json!({
            "baseline": baseline.and_then(|baseline| case.metrics.value(metric, baseline)),
            "side": case.metrics.value(metric, side),
            "low": interval.map(|interval| interval.low),
            "high": interval.map(|interval| interval.high),
        });
        (metric.name().to_owned(), values)
    };
    let verdict = comparison
        .map(|comparison| comparison.verdict)
        .or(case.cause_of_invalidity().map(|_| Verdict::Invalid));
    let plan = case.record.plan.as_ref();
    let target_rate = case.driving.rate;
    let timeout = comparison.and_then(|comparison| case.record.dropout(comparison.dropped_out?));
    let count = |side, count: fn(&Totals) -> u64| case.record.sum(side, count);
    let mut result = json!({
        "workload": case.case.workload.name,
        "params": params(&case.params),
        "baseline": baseline.map(|baseline| name(analysis, baseline)),
        "side": name(analysis, side),
        "baseline_rate": baseline.and_then(|baseline| case.rate(baseline)),
        "rate": case.rate(side),
        "ratio": comparison.and_then(|comparison| comparison.ratio),
        "low": interval.map(|interval| interval.low),
        "high": interval.map(|interval| interval.high),
        "verdict": verdict.map(Verdict::name),
        "rounds": case.record.rounds.len(),
        "seconds": case.record.seconds,
        "metrics": Map::from_iter(Metric::ALL.map(metric)),
        "baseline_failed": baseline.map(|baseline| count(baseline, |totals| totals.failed)),
        "failed": count(side, |totals| totals.failed),
        "baseline_skipped": baseline.map(|baseline| count(baseline, Totals::skipped)),
        "skipped": count(side, Totals::skipped),
        "baseline_late": baseline.map(|baseline| count(baseline, |totals| totals.late)),
        "late": count(side, |totals| totals.late),
        "baseline_retries": baseline.map(|baseline| count(baseline, |totals| totals.retries)),
        "retries": count(side, |totals| totals.retries),
        "target_rate": target_rate,
        "judged_by": if target_rate.is_some() { "latency" } else { "throughput" },
        "commands": commands(case, baseline, side),
        "timed_out": timeout.filter(|timeout| !timeout.failed).map(|timeout| name(analysis, timeout.side)),
        "cause": case.cause_of_invalidity().or(timeout.map(|timeout| timeout.cause.as_str())),
        "seconds_to_decide": comparison.and_then(|comparison| comparison.time_to_decide).map(|time| time.as_secs_f64().ceil()),
        "stopped_early": case.record.ending == Some(Ending::Precise),
        "warmed_up": plan.map(|plan| !plan.warm_up_cut_short),
        "runs_per_round": plan.and_then(|plan| plan.runs),
        "baseline_timeline": baseline.and_then(|baseline| timeline(&case.course(baseline))),
        "timeline": timeline(&case.course(side)),
        "baseline_soak": baseline.map(|baseline| soak::json(case, baseline)),
        "soak": soak::json(case, side),
        "step": insert_benchmark::json(case, baseline, side),
        "schedule": plan.map(|plan| plan.schedule.name()),
        "schedule_reason": plan.and_then(|plan| plan.schedule_reason),
        "placement": plan.map(|plan| &plan.placement),
    });
    result["failed_on"] =
        case.record.dropouts.iter().filter(|it| it.failed).map(|it| name(analysis, it.side)).collect();
    result["scripts"] = suite::scripts_json(case, baseline, side);
    let background = |side| case.record.value(side, |totals| totals.background.unwrap_or_default());
    result["background_rate"] = json!(background(side));
    result["baseline_background_rate"] = json!(baseline.and_then(background));
    result["machines"] = json!(machines::json(analysis, case, side));
    result["layouts"] = json!(Some(case.record.layouts()).filter(|count| *count > 0));
    result["layout_spread"] = json!(baseline.and_then(|_| case.record.spread_of_layouts(side)));
    evidence::json(analysis, case, baseline, side).into_iter().for_each(|(key, value)| result[key] = value);
    result
}

fn commands(case: &JudgedCase, baseline: Option<usize>, side: usize) -> Option<Value> {
    let (of_baseline, of_side) = (baseline.map(|baseline| case.commands(baseline)), case.commands(side));
    let command = |(index, ((place, text), tally)): (usize, ((String, String), &CommandTally))| {
        let micros = |tally: &CommandTally| tally.mean_seconds().map(|seconds| seconds * 1e6);
        json!({
            "place": place,
            "text": text,
            "baseline_latency_us": of_baseline.as_ref().and_then(|all| micros(all.get(index)?)),
            "latency_us": micros(tally),
            "failures": tally.failures,
            "retries": tally.retries,
        })
    };
    (!of_side.is_empty())
        .then(|| case.command_labels().into_iter().zip(&of_side).enumerate().map(command).collect())
}

fn pairing(pairing: &Pairing) -> Value {
    json!({
        "side": pairing.figures.side,
        "workload": pairing.figures.workload,
        "params": params(pairing.at.as_slice()),
        "catalog": pairing.figures.catalog,
        "unit": pairing.figures.unit,
        "published": pairing.published,
        "measured": pairing.measured,
    })
}

fn finding(analysis: &Analysis, finding: &Finding) -> Value {
    let case = finding.case.map(|position| &analysis.cases[position]);
    json!({
        "code": finding.code.name(),
        "sides": Value::from_iter(finding.sides.iter().map(|side| name(analysis, *side))),
        "message": finding.message,
        "workload": case.map(|case| &case.case.workload.name),
        "params": case.map(|case| params(&case.params)),
    })
}

fn name<'a>(analysis: &Analysis<'a>, side: usize) -> &'a str {
    &analysis.run.header.experiment.sides[side].name
}
