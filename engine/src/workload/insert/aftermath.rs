//! What is read after each step: sizes and plans. Only then do the tables have that step's state.

use super::sql::InsertTable;
use crate::experiment::InsertStep;
use crate::measure::{ManagedServer, PreparedCase, RunningSide};
use crate::observe::statement::{EXECUTIONS_TO_SETTLE_A_PLAN, Request};
use crate::store::{CaseRecord, Examination, Shape, StatementRecord, StepSizes};
use crate::wire::Connection;
use anyhow::{Context, Result};

pub fn read(
    side: &mut RunningSide,
    step: InsertStep,
    tables: &[InsertTable],
) -> Result<(StepSizes, Vec<Shape>)> {
    let (target, wants_plans) = (side.target()?, side.case.experiment.method.plans && step.has_deletes());
    let read = || {
        let mut session = target.connect_and_watch()?;
        let plans = if wants_plans { plans(&mut session, step, &tables[0])? } else { Vec::new() };
        anyhow::Ok((sizes(&mut session, tables)?, plans))
    };
    let (sizes, plans) = side.explained(read().context("after the step"))?;
    let (database, data_directory) = side.observe(ManagedServer::sizes)?.unzip();
    Ok((StepSizes { database, data_directory, ..sizes }, plans))
}

fn sizes(session: &mut Connection, tables: &[InsertTable]) -> Result<StepSizes> {
    let names = Vec::from_iter(tables.iter().map(|table| table.path.as_str())).join(",");
    let row = session.query_row(&format!(
        "SELECT sum(pg_table_size(t)), sum(pg_indexes_size(t)) FROM unnest('{{{names}}}'::regclass[]) t"
    ))?;
    Ok(StepSizes { tables: row.get(0)?, indexes: row.get(1)?, ..StepSizes::default() })
}

/// Nothing is executed but two look-ups, which the next step would begin with anyway.
fn plans(session: &mut Connection, step: InsertStep, table: &InsertTable) -> Result<Vec<Shape>> {
    let ids =
        session.query_row(&format!("SELECT min(transactionid), max(transactionid) FROM {}", table.path))?;
    table.preparations(step.phase).try_for_each(|statement| session.query(&statement).map(drop))?;
    let mut plans = Vec::new();
    for specimen in table.specimens(step, ids.get(0)?..ids.get(1)?) {
        let times = if specimen.sent.starts_with("EXECUTE") { EXECUTIONS_TO_SETTLE_A_PLAN } else { 1 };
        let request = Request { text: specimen.sent, parameters: Vec::new() };
        let last = (0..times).try_fold(None, |_, _| request.explain(session, false))?;
        plans.push(last.map(|explained| explained.shape).unwrap_or_default());
    }
    Ok(plans)
}

/// From the first round. The second had other rows and statistics, so it tells whether a difference is luck.
pub fn examinations(case: &PreparedCase, record: &CaseRecord) -> Vec<Examination> {
    let of_side = |side: usize| {
        let statement = |(command, plan): (usize, &Shape)| StatementRecord {
            command,
            plan: plan.clone(),
            ..StatementRecord::default()
        };
        let steps = record.totals(side).filter_map(|totals| totals.step.as_ref());
        let mut rounds = steps.map(|step| Vec::from_iter(step.plans.iter().enumerate().map(statement)));
        let (statements, again) = (rounds.next().unwrap_or_default(), rounds.next());
        Examination { data: side, statements, analysed: again.is_some(), again, ..Examination::default() }
    };
    (0..case.sides.len()).map(of_side).collect()
}
