//! A plan's shape, from EXPLAIN's JSON. Costs, conditions and aliases are left out, since their wording
//! differs between versions that do the same thing.

use crate::store::Shape;
use serde_json::Value;
use std::collections::BTreeSet;

/// A plan over thousands of partitions is compared and stored this far.
pub(super) const MOST_NODES: usize = 1000;

impl Shape {
    /// None for a statement that has no plan.
    pub fn of(explained: &str) -> Option<Self> {
        let (queries, mut shape): (Vec<Value>, _) = (serde_json::from_str(explained).ok()?, Shape::default());
        // Rules can make several queries of one statement.
        queries.iter().filter_map(|query| query.get("Plan")).for_each(|plan| shape.add(plan, 0));
        (!shape.0.is_empty()).then_some(shape)
    }

    fn add(&mut self, node: &Value, depth: usize) {
        if self.0.len() < MOST_NODES {
            self.0.push("  ".repeat(depth) + &crate::words::printable(&title(node)));
            node["Plans"].as_array().into_iter().flatten().for_each(|child| self.add(child, depth + 1));
        }
    }

    fn has(&self, starts: &[&str]) -> bool {
        self.0.iter().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
    }

    pub fn changes_or_locks_rows(&self) -> bool {
        self.has(&["Insert", "Update", "Delete", "Merge on", "LockRows"])
    }

    pub fn aggregates(&self) -> bool {
        self.0.iter().any(|line| line.contains("Aggregate") || line.contains("WindowAgg"))
    }

    /// Whether it adds values up, in an order that it does not fix or that `other` does not share.
    pub fn may_add_in_another_order(&self, other: &Shape) -> bool {
        self.aggregates() && (self != other || self.has(&["Gather"]))
    }
}

/// The schemas and names of the tables in a verbose plan.
pub fn tables(explained: &str) -> BTreeSet<(String, String)> {
    let queries: Vec<Value> = serde_json::from_str(explained).unwrap_or_default();
    let (mut nodes, mut tables) =
        (Vec::from_iter(queries.iter().map(|query| &query["Plan"])), BTreeSet::new());
    while let Some(node) = nodes.pop() {
        tables.extend(
            node["Schema"]
                .as_str()
                .zip(node["Relation Name"].as_str())
                .map(|(schema, name)| (schema.into(), name.into())),
        );
        nodes.extend(node["Plans"].as_array().into_iter().flatten());
    }
    tables
}

/// Much as EXPLAIN's text has it.
pub(super) fn title(node: &Value) -> String {
    let text = |key: &str| node[key].as_str();
    let kind = match (text("Node Type").unwrap_or("?"), text("Strategy")) {
        ("ModifyTable", _) => text("Operation").unwrap_or("Update"),
        ("Aggregate", Some("Hashed")) => "HashAggregate",
        ("Aggregate", Some("Sorted")) => "GroupAggregate",
        ("Aggregate", Some("Mixed")) => "MixedAggregate",
        ("SetOp", Some("Hashed")) => "HashSetOp",
        (kind, _) => kind,
    };
    let parts = [
        (node["Parallel Aware"] == true).then(|| "Parallel".to_owned()),
        text("Partial Mode").filter(|mode| *mode != "Simple").map(str::to_owned),
        Some(kind.to_owned()),
        text("Join Type").filter(|join| *join != "Inner").map(|join| format!("({})", join.to_lowercase())),
        text("Scan Direction").filter(|way| *way == "Backward").map(str::to_owned),
        text("Index Name").map(|index| format!("using {index}")),
        text("Relation Name").or(text("CTE Name")).or(text("Function Name")).map(|name| format!("on {name}")),
        node["Workers Planned"]
            .as_u64()
            .map(|workers| format!("({})", crate::words::count(workers as usize, "worker"))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}
