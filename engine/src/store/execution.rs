//! What the store holds of one run of a statement under EXPLAIN, and of rows that differ between two sides.

use super::statement_shape::Shape;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Execution {
    /// Each is followed by those below it.
    pub nodes: Vec<PlanNode>,
    pub planning_ms: f64,
    pub jit_ms: f64,
    pub trigger_ms: f64,
}

/// A subplan's heading is a node too, with the figures of the one below it. Rows are for one loop, and the rest for all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanNode {
    pub depth: usize,
    pub title: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    pub estimated_rows: Option<f64>,
    /// None if it was only planned, as are the loops and the time.
    pub rows: Option<f64>,
    pub loops: Option<f64>,
    pub removed_rows: f64,
    /// With the nodes below it, as are the buffers.
    pub ms: Option<f64>,
    pub buffers: u64,
    pub temp_buffers: u64,
}

/// It is the user's data, and so is stored only if they asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RowDifference {
    pub is_kept: bool,
    /// Names and values.
    pub parameters: Vec<(String, String)>,
    pub columns: Vec<String>,
    /// A few that only the baseline returned, and a few that only the side did.
    pub rows: [Vec<Vec<String>>; 2],
}

impl RowDifference {
    pub(super) fn is_private(difference: &Option<RowDifference>) -> bool {
        difference.as_ref().is_none_or(|it| !it.is_kept)
    }
}

impl PlanNode {
    /// What it reads, if it is a scan.
    pub fn table(&self) -> Option<&str> {
        Some(self.title.split_once(" on ")?.1)
    }

    /// Its title without the table.
    pub fn operation(&self) -> &str {
        self.title.split_once(" on ").map_or(&self.title, |(operation, _)| operation)
    }
}

impl Execution {
    /// For a plan of which no more is known.
    pub fn of_shape(shape: &Shape) -> Self {
        let node = |line: &String| {
            let title = line.trim_start();
            PlanNode { depth: (line.len() - title.len()) / 2, title: title.to_owned(), ..PlanNode::default() }
        };
        Execution { nodes: shape.0.iter().map(node).collect(), ..Execution::default() }
    }

    fn tops(&self) -> impl Iterator<Item = &PlanNode> {
        self.nodes.iter().filter(|node| node.depth == 0)
    }

    /// With planning and triggers. None if it was only planned.
    pub fn ms(&self) -> Option<f64> {
        Some(self.tops().map(|node| node.ms).sum::<Option<f64>>()? + self.planning_ms + self.trigger_ms)
    }

    pub fn buffers(&self) -> Option<u64> {
        self.ms().map(|_| self.tops().map(|node| node.buffers).sum())
    }

    pub fn spills(&self) -> bool {
        self.tops().any(|node| node.temp_buffers > 0)
    }

    /// The places of all nodes below that one.
    pub fn below(&self, place: usize) -> std::ops::Range<usize> {
        let count =
            self.nodes[place + 1..].iter().take_while(|node| node.depth > self.nodes[place].depth).count();
        place + 1..place + 1 + count
    }

    /// With what it reads, if its title does not say that: "Hash Join over a and b".
    pub fn name_of(&self, place: usize) -> String {
        const MOST_TABLES: usize = 3;
        let (title, mut tables) = (&self.nodes[place].title, Vec::new());
        for table in self.nodes[self.below(place)].iter().filter_map(PlanNode::table) {
            tables.extend((!tables.contains(&table)).then_some(table));
        }
        match tables.len() {
            1..=MOST_TABLES if self.nodes[place].table().is_none() => {
                format!("{title} over {}", crate::words::list(&tables, "and"))
            }
            _ => title.clone(),
        }
    }

    pub fn children(&self, place: usize) -> impl Iterator<Item = usize> {
        self.below(place).filter(move |child| self.nodes[*child].depth == self.nodes[place].depth + 1)
    }

    pub fn parent(&self, place: usize) -> Option<usize> {
        self.nodes[..place].iter().rposition(|node| node.depth < self.nodes[place].depth)
    }
}
