//! Asks the sides what types the queries' parameters have, and then has their files read.

use super::rehearsal::{self, Use};
use crate::experiment::{Experiment, ParameterFile, ParameterKind, ParameterKinds, ScriptSource};
use crate::host::interrupt;
use crate::measure::LoadedSide;
use crate::observe::statement::begins_with;
use crate::script::{Names, Script, Slot, Sql, words_of};
use crate::wire::{self, Connection};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

struct TypeLookup<'a> {
    file: &'a ParameterFile,
    script: Script,
    kinds: ParameterKinds,
}

pub fn load(experiment: &Experiment, sides: &[LoadedSide]) -> Result<()> {
    let sources = experiment.workloads.iter().flat_map(|workload| &workload.scripts);
    let mut inquiries = sources.filter_map(TypeLookup::of).collect::<Result<Vec<_>>>()?;
    if inquiries.is_empty() {
        return Ok(());
    }
    let creates = |(sql, is_run): (&Sql, bool)| is_run && !begins_with(sql.text(), &["set"]);
    let usage = match inquiries.iter().any(|inquiry| statements(&inquiry.script).any(creates)) {
        true => Use::Spending,
        false => Use::Reading,
    };
    for (side, loaded_side) in sides.iter().enumerate() {
        let asked =
            rehearsal::in_a_transaction(loaded_side, usage, |session| ask_all(session, &mut inquiries));
        asked.with_context(|| experiment.on(side))?;
    }
    ParameterFile::load_all(inquiries.into_iter().map(|inquiry| (inquiry.file, inquiry.kinds)).collect())
}

/// A query that fails, or ends the server, is left for its pilot to report.
fn ask_all(session: &mut Connection, inquiries: &mut [TypeLookup]) -> Result<()> {
    session.query("SET LOCAL statement_timeout = '60s'; SAVEPOINT pgversus_types")?;
    let mut known = BTreeMap::new();
    for inquiry in inquiries {
        let _ = inquiry.ask(session, &mut known);
        if session.query("ROLLBACK TO pgversus_types").is_err() {
            break;
        }
    }
    Ok(interrupt::check()?)
}

impl<'a> TypeLookup<'a> {
    fn of(source: &'a ScriptSource) -> Option<Result<Self>> {
        let file = source.query.as_ref()?.parameters.as_deref()?;
        Some(source.parse(&mut Names::new()).map_err(Into::into).map(|script| {
            // One that the query leaves out is sent nowhere.
            let unused = |slot: &Slot| script.statements().all(|sql| !sql.parameters().contains(slot));
            let kinds = script
                .parameters_to_draw()
                .iter()
                .map(|it| Vec::from_iter(unused(it).then_some(ParameterKind::Text)));
            TypeLookup { file, kinds: kinds.collect(), script }
        }))
    }

    fn ask(
        &mut self,
        session: &mut Connection,
        known: &mut BTreeMap<u32, ParameterKind>,
    ) -> Result<(), wire::Error> {
        for (sql, is_run) in statements(&self.script) {
            for (slot, oid) in sql.parameters().iter().zip(session.parameter_types(sql.parameterised())?) {
                let kind = known.get(&oid).copied().map_or_else(|| kind_of(session, oid), Ok)?;
                known.insert(oid, kind);
                let parameters = self.script.parameters_to_draw().iter().zip(&mut self.kinds);
                for (_, kinds) in parameters.filter(|(own, kinds)| *own == slot && !kinds.contains(&kind)) {
                    kinds.push(kind);
                }
            }
            if is_run {
                session.stream_one(sql.parameterised(), &vec![None; sql.parameters().len()], |_| {})?;
            }
        }
        Ok(())
    }
}

/// Those up to the last that has a parameter, and whether each must be run.
fn statements(script: &Script) -> impl Iterator<Item = (&Sql, bool)> {
    let count = script.statements().zip(1..).filter(|(sql, _)| !sql.parameters().is_empty()).last();
    let count = count.map_or(0, |(_, number)| number);
    script.statements().zip(1..=count).map(move |(sql, number)| (sql, number < count && is_needed_later(sql)))
}

/// Later statements may name what it makes, or what it puts on the search path. Nothing else is run.
fn is_needed_later(sql: &Sql) -> bool {
    begins_with(sql.text(), &["set", "create", "alter", "drop"])
        && words_of(sql.text()).nth(1).is_none_or(|second| second != "transaction")
}

fn kind_of(session: &mut Connection, oid: u32) -> Result<ParameterKind, wire::Error> {
    let row = session.query_row(&format!(
        "SELECT typname, typcategory, typbasetype, typelem, 0.5::pg_catalog.money::pg_catalog.text
         FROM pg_catalog.pg_type WHERE oid = {oid}"
    ))?;
    let (name, base, element): (String, u32, u32) = (row.get(0)?, row.get(2)?, row.get(3)?);
    Ok(match (name.as_str(), row.get(1)?) {
        _ if base != 0 => kind_of(session, base)?,
        ("int2" | "int4" | "int8", 'N') => ParameterKind::Whole,
        ("numeric" | "float4" | "float8", 'N') => ParameterKind::Decimal,
        // It is read by lc_monetary.
        ("money", 'N') if row.get::<String>(4)?.contains(".5") => ParameterKind::Decimal,
        ("date" | "timestamp" | "timestamptz", 'D') => ParameterKind::Date,
        (_, 'A') if element != 0 && kind_of(session, element)? <= ParameterKind::MayHoldDates => {
            ParameterKind::MayHoldDates
        }
        (_, 'R' | 'C') => ParameterKind::MayHoldDates,
        ("uuid" | "json" | "jsonb", _) | (_, 'A' | 'B' | 'D' | 'I' | 'N' | 'T') => ParameterKind::NoText,
        _ => ParameterKind::Text,
    })
}
