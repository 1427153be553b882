//! A plan with its conditions and what each node took, from EXPLAIN's JSON.

use super::plan::{MOST_NODES, title};
use crate::store::{Execution, PlanNode};
use crate::{password, words};
use regex::{Captures, Regex};
use serde_json::Value;
use std::sync::LazyLock;

const CONDITIONS: [&str; 13] = [
    "Index Cond",
    "Recheck Cond",
    "TID Cond",
    "Hash Cond",
    "Merge Cond",
    "Join Filter",
    "One-Time Filter",
    "Filter",
    "Run Condition",
    "Order By",
    "Cache Key",
    "Sort Key",
    "Group Key",
];
const LONGEST_CONDITION: usize = 2000;

/// The statement as its file has it, and the values that it was given.
pub struct Source<'a> {
    pub text: &'a str,
    /// With their names.
    pub arguments: &'a [(String, Option<String>)],
}

impl Execution {
    pub fn of(explained: &str, source: &Source) -> Option<Self> {
        let (queries, mut all): (Vec<Value>, _) =
            (serde_json::from_str(explained).ok()?, Execution::default());
        for query in queries.iter().filter(|query| query.get("Plan").is_some()) {
            all.add(&query["Plan"], 0, 1.0, explained, source);
            let triggers = query["Triggers"].as_array().into_iter().flatten();
            all.planning_ms += query["Planning Time"].as_f64().unwrap_or(0.0);
            all.jit_ms += query["JIT"]["Timing"]["Total"].as_f64().unwrap_or(0.0);
            all.trigger_ms += triggers.filter_map(|trigger| trigger["Time"].as_f64()).sum::<f64>();
        }
        (!all.nodes.is_empty()).then_some(all)
    }

    /// `processes` share the node's loops.
    fn add(&mut self, node: &Value, mut depth: usize, processes: f64, whole: &str, source: &Source) {
        let number = |key: &str| node[key].as_f64();
        let sum = |keys: &[&str]| keys.iter().filter_map(|key| node[*key].as_u64()).sum();
        let condition = |key: &&str| {
            let parts = node[*key].as_array().map_or(std::slice::from_ref(&node[*key]), Vec::as_slice);
            let text = Vec::from_iter(parts.iter().filter_map(Value::as_str)).join(", ");
            let shown = words::printable(&password::hide_in_sql(&without_values(&text, source)));
            (!text.is_empty())
                .then(|| format!("{key}: {}", console::truncate_str(&shown, LONGEST_CONDITION, "...")))
        };
        let loops = number("Actual Loops");
        let own = PlanNode {
            depth,
            title: words::printable(&title(node)),
            conditions: CONDITIONS.iter().filter_map(condition).collect(),
            estimated_rows: number("Plan Rows"),
            rows: number("Actual Rows"),
            loops,
            removed_rows: ["Filter", "Join Filter", "Index Recheck"]
                .iter()
                .filter_map(|by| number(&format!("Rows Removed by {by}")))
                .sum(),
            ms: number("Actual Total Time")
                .zip(loops)
                .map(|(each, loops)| each * loops / processes.min(loops).max(1.0)),
            buffers: sum(&[
                "Shared Hit Blocks",
                "Shared Read Blocks",
                "Local Hit Blocks",
                "Local Read Blocks",
            ]),
            temp_buffers: sum(&["Temp Written Blocks"]),
        };
        if let Some(name) = node["Subplan Name"].as_str() {
            let kind = match name.split(' ').next().unwrap_or_default() {
                "CTE" => words::printable(name),
                "SubPlan" if whole.contains(&format!("hashed {name})")) => "hashed SubPlan".to_owned(),
                kind => kind.to_owned(),
            };
            self.nodes.push(PlanNode {
                title: kind,
                conditions: Vec::new(),
                removed_rows: 0.0,
                ..own.clone()
            });
            depth += 1;
        }
        self.nodes.push(PlanNode { depth, ..own });
        let processes = number("Workers Launched").map_or(processes, |workers| workers + 1.0);
        for child in node["Plans"].as_array().into_iter().flatten() {
            if self.nodes.len() < MOST_NODES {
                self.add(child, depth + 1, processes, whole, source);
            }
        }
    }
}

/// A condition quotes the parameters, which are the user's data. Only the statement's own constants stay.
fn without_values(condition: &str, source: &Source) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?<name>"(?:[^"]|"")*"|(?:Sub|Init)Plan \d+|[\p{L}_$][\w$]*)|'(?<text>(?:[^']|'')*)'|\d[\d.]*(?:e[+-]?\d+)?"#;
        Regex::new(pattern).expect("the pattern is fixed, and tested")
    });
    let own = Vec::from_iter(TOKEN.find_iter(source.text).map(|token| token.as_str().trim_matches('\'')));
    let replace = |found: &Captures| {
        let value = found.name("text").map_or(&found[0], |text| text.as_str());
        let argument =
            source.arguments.iter().find(|(_, it)| it.as_deref() == Some(&value.replace("''", "'")));
        match argument {
            _ if found.name("name").is_some() || own.contains(&value) => found[0].to_owned(),
            Some((name, _)) if name.starts_with('$') => name.clone(),
            Some((name, _)) => format!(":{name}"),
            None => "?".to_owned(),
        }
    };
    TOKEN.replace_all(condition, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_keeps_the_statements_constants_and_none_of_its_values() {
        let arguments = [("$1", "o'hara@example.org"), ("id", "42"), ("$3", "1/2/2020")]
            .map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        let source =
            Source { text: "SELECT FROM t1 WHERE kind = 'a' AND n > 420 AND ...", arguments: &arguments };
        let condition = "(t1.mail = 'o''hara@example.org') AND (id = 42) AND (n > 420) AND (kind = 'a'::text) \
                         AND (\"2nd\" < '2020-01-02'::date) AND (NOT (SubPlan 1))";
        let expected = "(t1.mail = $1) AND (id = :id) AND (n > 420) AND (kind = 'a'::text) AND (\"2nd\" < ?::date) AND (NOT (SubPlan 1))";
        assert_eq!(without_values(condition, &source), expected);
    }
}
