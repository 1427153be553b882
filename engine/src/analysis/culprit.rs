//! Where in its plan a statement spends the time, or reads the buffers, that it does not on another side.

use crate::store::{Execution, PlanNode};
use std::collections::BTreeSet;

/// Of the whole difference. With less, no one place is named.
const SMALLEST_SHARE: f64 = 0.25;
/// A node that runs so many times as often is being repeated by something above it.
const MANY_TIMES: f64 = 5.0;
/// One run under EXPLAIN tells no smaller difference from noise.
const CLEARLY_MORE: f64 = 1.15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Culprit {
    /// With their places in the costlier plan and in the other.
    Node {
        own: usize,
        counterpart: Option<usize>,
        is_on_both: bool,
        by_buffers: bool,
    },
    Planning,
    Compiling,
    Triggers,
}

fn tables(plan: &Execution, place: usize) -> BTreeSet<&str> {
    let nodes = &plan.nodes[place..plan.below(place).end];
    nodes.iter().filter_map(PlanNode::table).collect()
}

/// For each node of `own`, the node of `other` that does the same to the same tables.
pub fn matches(own: &Execution, other: &Execution) -> Vec<Option<usize>> {
    let mut free = Vec::from_iter((0..other.nodes.len()).map(|place| (place, tables(other, place))));
    let take = |place: usize| {
        let (node, wanted) = (&own.nodes[place], tables(own, place));
        // What a scan's subplans read is not its own.
        let is_alike = |(at, tables): &(usize, BTreeSet<&str>)| {
            other.nodes[*at].title == node.title && (node.table().is_some() || *tables == wanted)
        };
        Some(free.remove(free.iter().position(is_alike)?).0)
    };
    (0..own.nodes.len()).map(take).collect()
}

fn own_part(plan: &Execution, place: usize, amount: fn(&PlanNode) -> f64) -> f64 {
    (amount(&plan.nodes[place]) - plan.children(place).map(|child| amount(&plan.nodes[child])).sum::<f64>())
        .max(0.0)
}

fn loops(node: &PlanNode) -> f64 {
    node.loops.unwrap_or(1.0)
}

/// Nodes of one kind can stand in for each other.
fn kind(node: &PlanNode) -> usize {
    let kinds: [&[&str]; 4] = [
        &["SubPlan", "InitPlan", "CTE "],
        &["Join", "Nested Loop"],
        &["Aggregate", "Unique", "Group", "Sort", "SetOp"],
        &["Scan"],
    ];
    let is = |parts: &&[&str]| parts.iter().any(|part| node.operation().contains(part));
    if node.title.starts_with("CTE Scan") { 3 } else { kinds.iter().position(is).unwrap_or(kinds.len()) }
}

/// None if these runs do not bear out that `costly` is the costlier, or if the difference is spread out.
pub fn find(costly: &Execution, cheap: &Execution) -> Option<Culprit> {
    let (more, less) = (costly.ms()?, cheap.ms()?);
    let apart = [
        (Culprit::Planning, costly.planning_ms - cheap.planning_ms),
        (Culprit::Compiling, costly.jit_ms - cheap.jit_ms),
        (Culprit::Triggers, costly.trigger_ms - cheap.trigger_ms),
    ];
    let by_time = || match apart.into_iter().find(|(_, extra)| *extra > (more - less) / 2.0) {
        Some((culprit, _)) => Some(culprit),
        None => node(costly, cheap, more - less, false),
    };
    let (read, spared) = (costly.buffers()? as f64, cheap.buffers()? as f64);
    let by_buffers =
        || node(costly, cheap, read - spared, true).filter(|_| read > spared * CLEARLY_MORE + 2.0);
    // The nodes of a very short statement are mostly the cost of timing them.
    let is_clear = more > less * CLEARLY_MORE && more - less > 0.2;
    is_clear.then(by_time).flatten().or_else(by_buffers)
}

fn node(costly: &Execution, cheap: &Execution, whole: f64, by_buffers: bool) -> Option<Culprit> {
    let amount: fn(&PlanNode) -> f64 =
        if by_buffers { |it| it.buffers as f64 } else { |it| it.ms.unwrap_or(0.0) };
    let matched = matches(costly, cheap);
    let extra = |place: usize| {
        own_part(costly, place, amount) - matched[place].map_or(0.0, |it| own_part(cheap, it, amount))
    };
    let heaviest = (0..costly.nodes.len()).max_by(|a, b| extra(*a).total_cmp(&extra(*b)))?;
    let own = cause_of(costly, cheap, &matched, heaviest);
    let share = (own.min(heaviest)..costly.below(own).end.max(heaviest + 1))
        .map(extra)
        .sum::<f64>()
        .max(extra(heaviest));
    let counterpart = matched[own].or_else(|| counterpart(costly, cheap, &matched, own));
    let is_on_both = matched[own].is_some();
    (share >= whole * SMALLEST_SHARE).then_some(Culprit::Node { own, counterpart, is_on_both, by_buffers })
}

/// A node may be costly only because another repeats it, or because it feeds one that the other plan does without.
fn cause_of(costly: &Execution, cheap: &Execution, matched: &[Option<usize>], heaviest: usize) -> usize {
    let nodes = &costly.nodes;
    let runs_more = |place: usize| {
        loops(&nodes[place]) > MANY_TIMES * matched[place].map_or(1.0, |it| loops(&cheap.nodes[it]))
    };
    // Comparing with a subplan's rows is billed to the node that has the condition.
    let subplans =
        costly.children(heaviest).filter(|child| nodes[*child].title == "SubPlan" && runs_more(*child));
    if let Some(subplan) =
        subplans.max_by(|a, b| nodes[*a].ms.unwrap_or(0.0).total_cmp(&nodes[*b].ms.unwrap_or(0.0)))
    {
        return subplan;
    }
    let mut place = heaviest;
    while let Some(parent) = costly.parent(place) {
        let is_repeated = loops(&nodes[place]) > MANY_TIMES * loops(&nodes[parent]) && runs_more(place);
        match nodes[place].title.as_str() {
            "SubPlan" if is_repeated => return place,
            _ if is_repeated
                && matched[parent].is_none()
                && nodes[parent].title.starts_with("Nested Loop") =>
            {
                return parent;
            }
            _ => place = parent,
        }
    }
    let is_a_helper = |place: usize| {
        ["Hash", "Bitmap Index Scan"].iter().any(|it| nodes[place].title.split(" using ").next() == Some(it))
    };
    costly
        .parent(heaviest)
        .filter(|parent| is_a_helper(heaviest) && matched[*parent].is_none())
        .unwrap_or(heaviest)
}

/// The node that only `cheap` has, and that does the most alike work.
fn counterpart(
    costly: &Execution,
    cheap: &Execution,
    matched: &[Option<usize>],
    own: usize,
) -> Option<usize> {
    let (wanted, own_kind) = (tables(costly, own), kind(&costly.nodes[own]));
    let likeness = |place: &usize| {
        let (found, other_kind) = (tables(cheap, *place), kind(&cheap.nodes[*place]));
        let shared = found.intersection(&wanted).count() as f64 / found.union(&wanted).count().max(1) as f64;
        // A subquery that is pulled up becomes a join.
        let kinship = if other_kind == own_kind {
            2.0
        } else if own_kind + other_kind == 1 {
            1.0
        } else {
            0.0
        };
        if shared > 0.0 || wanted.is_empty() { kinship + shared } else { 0.0 }
    };
    let free =
        (0..cheap.nodes.len()).filter(|place| !matched.contains(&Some(*place)) && likeness(place) > 0.0);
    free.rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a title, its loops and its milliseconds.
    fn plan(lines: &[(&str, f64, f64)]) -> Execution {
        let node = |(line, loops, ms): &(&str, f64, f64)| PlanNode {
            depth: line.len() - line.trim_start().len(),
            title: line.trim_start().to_owned(),
            loops: Some(*loops),
            ms: Some(*ms),
            ..PlanNode::default()
        };
        Execution { nodes: lines.iter().map(node).collect(), ..Execution::default() }
    }

    fn named(costly: &Execution, cheap: &Execution) -> Option<(String, Option<String>)> {
        let Culprit::Node { own, counterpart, .. } = find(costly, cheap)? else { return None };
        Some((costly.nodes[own].title.clone(), counterpart.map(|it| cheap.nodes[it].title.clone())))
    }

    #[test]
    fn what_repeats_a_scan_is_named_and_not_the_scan_that_both_have() {
        let hashed = plan(&[
            ("Seq Scan on a", 1.0, 3.0),
            (" hashed SubPlan", 1.0, 1.0),
            ("  Seq Scan on b", 1.0, 1.0),
        ]);
        let plain = plan(&[
            ("Seq Scan on a", 1.0, 900.0),
            (" SubPlan", 5000.0, 300.0),
            ("  Materialize", 5000.0, 300.0),
            ("   Seq Scan on b", 1.0, 1.0),
        ]);
        let scans = [(" Seq Scan on a", 1.0, 1.0), (" Hash", 1.0, 1.5), ("  Seq Scan on b", 1.0, 1.0)];
        let joined = plan(&[&[("Hash Join", 1.0, 4.0)], &scans[..]].concat());
        let looped = plan(&[
            ("Nested Loop", 1.0, 700.0),
            (" Seq Scan on a", 1.0, 1.0),
            (" Seq Scan on b", 900.0, 690.0),
        ]);
        let pair = |own: &str, other: &str| Some((own.to_owned(), Some(other.to_owned())));
        assert_eq!(named(&plain, &hashed), pair("SubPlan", "hashed SubPlan"));
        assert_eq!(named(&plain, &joined), pair("SubPlan", "Hash Join"));
        assert_eq!(named(&looped, &joined), pair("Nested Loop", "Hash Join"));
        assert_eq!(named(&hashed, &plain), None);
        assert_eq!(find(&Execution { planning_ms: 9.0, ..hashed.clone() }, &hashed), Some(Culprit::Planning));
    }
}
