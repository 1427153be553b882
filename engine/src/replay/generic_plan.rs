//! A statement's plan with its parameters left open.

use crate::observe::statement::{self, can_have_a_plan};
use crate::script::{Script, Sql};
use crate::store::Shape;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;
use serde_json::Value;

pub struct GenericPlan<'a> {
    pub sql: &'a Sql,
    /// For each of its own parameters: the query's, from 0, and the type.
    pub parameters: Vec<(usize, u32)>,
    /// As EXPLAIN's JSON has it. A procedure has none.
    explained: Value,
}

/// Does `work`, and takes back whatever it changed.
pub fn undone<T>(session: &mut Connection, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    session.query("SAVEPOINT pgversus_replay")?;
    let outcome = work(session);
    session.query("ROLLBACK TO pgversus_replay; RELEASE pgversus_replay")?;
    outcome
}

/// Without the transaction around them, and its modes.
pub fn own_statements(script: &Script) -> impl Iterator<Item = &Sql> {
    let frames = |sql: &Sql| {
        ["BEGIN", "COMMIT", "ROLLBACK"].contains(&sql.text())
            || sql.text().to_lowercase().starts_with("set transaction")
    };
    script.statements().filter(move |sql| !frames(sql))
}

/// For each of the statement's parameters, the query's, from 0.
pub fn parameters_of(script: &Script, sql: &Sql) -> Vec<usize> {
    sql.parameters()
        .iter()
        .filter_map(|slot| script.parameters_to_draw().iter().position(|it| it == slot))
        .collect()
}

impl<'a> GenericPlan<'a> {
    /// The query's settings stay in effect.
    pub fn of_each(session: &mut Connection, script: &'a Script) -> Result<Vec<Self>> {
        // The NULLs that stand for its values would prune every partition.
        session.query(
            "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_partition_pruning = off",
        )?;
        Self::as_far_as_possible(session, script, true)
    }

    fn as_far_as_possible(session: &mut Connection, script: &'a Script, can_plan: bool) -> Result<Vec<Self>> {
        let mut plans = Vec::new();
        for sql in own_statements(script) {
            if statement::begins_with(sql.text(), &["set"]) {
                session.query(sql.text())?;
                continue;
            }
            let types = session.parameter_types(sql.parameterised())?;
            let is_planned = can_plan && can_have_a_plan(sql.text());
            let explained = if is_planned { explain(session, sql, types.len())? } else { Value::Null };
            plans.push(GenericPlan {
                sql,
                parameters: parameters_of(script, sql).into_iter().zip(types).collect(),
                explained,
            });
        }
        Ok(plans)
    }

    pub fn nodes(&self) -> Vec<&Value> {
        let mut nodes =
            Vec::from_iter(self.explained.as_array().into_iter().flatten().map(|query| &query["Plan"]));
        let mut next = 0;
        while let Some(node) = nodes.get(next) {
            nodes.extend(node["Plans"].as_array().into_iter().flatten());
            next += 1;
        }
        nodes
    }

    /// Each INSERT's node, with what goes into the table's columns, in their order.
    pub fn insertions(&self) -> Vec<(&Value, Vec<&str>)> {
        let insertion = |node: &'_ Value| node["Operation"] == "Insert";
        let with_row = |node| {
            Some((node, source_of(node)?["Output"].as_array()?.iter().filter_map(Value::as_str).collect()))
        };
        self.nodes().into_iter().filter(|node| insertion(node)).filter_map(with_row).collect()
    }

    /// The query's parameter, from 0, if `expression` is one with at most a cast.
    pub fn bare_parameter(&self, expression: &str) -> Option<usize> {
        let bare = expression.trim_start_matches('(').split("::").next()?.trim_end_matches(')');
        self.parameter(bare)
    }

    /// By its name in the plan, such as `$2`.
    pub fn parameter(&self, name: &str) -> Option<usize> {
        Some(self.parameters.get(name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?)?.0)
    }
}

fn source_of(node: &Value) -> Option<&Value> {
    node["Plans"].as_array()?.iter().find(|child| child["Parent Relationship"] != "InitPlan")
}

/// As SQL names it.
pub fn table_of(node: &Value) -> Option<String> {
    let [schema, name] = ["Schema", "Relation Name"]
        .map(|key| node[key].as_str().map(postgres_protocol::escape::escape_identifier));
    Some(format!("{}.{}", schema?, name?))
}

fn explain(session: &mut Connection, sql: &Sql, parameters: usize) -> Result<Value> {
    session.stream_one(&format!("PREPARE pgversus_plan AS {}", sql.parameterised()), &[], |_| {})?;
    let arguments =
        if parameters > 0 { format!("({})", vec!["NULL"; parameters].join(", ")) } else { String::new() };
    let explained = undone(session, |session| {
        let row = session.query_row(&format!(
            "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) EXECUTE pgversus_plan{arguments}"
        ))?;
        Ok(serde_json::from_str(&row.get::<String>(0)?)?)
    });
    statement::deallocate(session)?;
    explained
}

/// Those of all its statements, one below the other. A version that cannot plan without values only parses them.
pub fn shape(session: &mut Connection, version: Version, script: &Script) -> Result<Shape> {
    let plans = undone(session, |session| match version.can_force_generic_plans() {
        true => GenericPlan::of_each(session, script),
        false => GenericPlan::as_far_as_possible(session, script, false),
    })?;
    Ok(Shape(
        plans
            .iter()
            .filter_map(|plan| Shape::of(&plan.explained.to_string()))
            .flat_map(|shape| shape.0)
            .collect(),
    ))
}
