//! Draws a query's values from the tables. Those that meet one table come from one of its rows, so that they fit together.

use super::generic_plan::{GenericPlan, table_of};
use super::roles::{self, ParameterRole, TableExpression};
use super::stand_in::{EXTENTS, ParameterType};
use crate::capture::array_item;
use crate::experiment::QueryNotes;
use crate::script::{Rows, Script};
use crate::wire::Connection;
use anyhow::{Result, anyhow, bail};
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeMap;

const MOST_ROWS: usize = 10_000;
/// Of a table, about so many are read.
const PAGES: f64 = 2000.0;
const MOST_BYTES: usize = 1 << 20;
/// For each extent: a range's share of the table, and a list's length.
const WIDTHS: [f64; EXTENTS] = [0.0, 0.001, 0.004, 0.016, 0.064, 0.25, 1.0];
const LENGTHS: [usize; EXTENTS] = [2, 3, 5, 10, 25, 100, 500];

type Drawn = Vec<Option<String>>;

enum ValueSource {
    Fixed(String),
    Extents([&'static str; EXTENTS]),
    /// With how many parameters have the same column before it, as in `a IN ($1, $2)`.
    Column(Drawn, usize),
    List(Drawn),
    /// The values are sorted.
    Bound {
        values: Drawn,
        is_lower: bool,
        has_both_ends: bool,
    },
}

pub struct Sampler {
    sources: Vec<ValueSource>,
}

impl Sampler {
    pub fn new(
        session: &mut Connection,
        script: &Script,
        plans: &[GenericPlan],
        notes: QueryNotes,
    ) -> Result<Self> {
        let mut roles = vec![ParameterRole::Shaping; script.parameters_to_draw().len()];
        for plan in plans {
            let tables = plan.insertions().into_iter().filter_map(|(node, _)| table_of(node));
            let columns = tables
                .map(|table| Ok((table.clone(), columns_of(session, &table)?)))
                .collect::<Result<_>>()?;
            for (parameter, role) in roles::of(plan, &columns) {
                roles[parameter] = roles[parameter].clone().max(role);
            }
        }
        if let Some(index) = roles.iter().position(|role| *role == ParameterRole::Opaque) {
            bail!("${} decides its work, and meets no column whose values could be drawn", index + 1);
        }
        let (drawn, mut sources) = (draw(session, &roles)?, Vec::new());
        let types = BTreeMap::from_iter(plans.iter().flat_map(|plan| plan.parameters.clone()));
        for (index, role) in roles.iter().enumerate() {
            let values =
                column_of(role).and_then(|column| drawn.get(column)).filter(|values| !values.is_empty());
            let mut type_of = || types.get(&index).map(|oid| ParameterType::of(session, *oid)).transpose();
            let lacks_values = || anyhow!("${} meets no column whose values could be drawn", index + 1);
            sources.push(match (role, values) {
                (ParameterRole::Equal(_) | ParameterRole::Stored(_), Some(values)) => ValueSource::Column(
                    values.clone(),
                    roles[..index].iter().filter(|other| *other == role).count(),
                ),
                (ParameterRole::List(_), Some(values)) => ValueSource::List(values.clone()),
                (ParameterRole::Bound(column, is_lower), Some(_)) => ValueSource::Bound {
                    values: sample(session, &[(column, true)], true)?.remove(0),
                    is_lower: *is_lower,
                    has_both_ends: roles.contains(&ParameterRole::Bound(column.clone(), !is_lower))
                        || roles
                            .get(index + 2)
                            .into_iter()
                            .chain(roles.get(index + 1))
                            .any(|it| *it == ParameterRole::Extent),
                },
                (ParameterRole::Limit, _) => {
                    ValueSource::Fixed(notes.rows.map_or(10.0, |rows| rows.ceil().max(1.0)).to_string())
                }
                (ParameterRole::Extent, _) => {
                    ValueSource::Extents(type_of()?.and_then(|it| it.extents).ok_or_else(lacks_values)?)
                }
                (ParameterRole::Shaping | ParameterRole::Stored(_), _) => ValueSource::Fixed(
                    type_of()?.map_or(Some(String::new()), |it| it.plain).ok_or_else(lacks_values)?,
                ),
                _ => bail!("the data has no values for ${}", index + 1),
            });
        }
        Ok(Sampler { sources })
    }

    /// From 1.
    pub fn stand_ins(&self) -> Vec<usize> {
        let is_one = |source: &ValueSource| matches!(source, ValueSource::Fixed(_) | ValueSource::Extents(_));
        (1..).zip(&self.sources).filter(|(_, source)| is_one(source)).map(|(number, _)| number).collect()
    }

    pub fn has_extents(&self) -> bool {
        self.sources.iter().any(|source| !matches!(source, ValueSource::Fixed(_) | ValueSource::Column(..)))
    }

    pub fn rows(&self, extent: usize) -> Rows {
        let (mut rows, mut bytes) = (Rows::default(), 0);
        let count = self.sources.iter().map(|source| match source {
            ValueSource::Column(values, _)
            | ValueSource::List(values)
            | ValueSource::Bound { values, .. } => values.len(),
            _ => 1,
        });
        for row in 0..count.max().unwrap_or(1) {
            rows.begin_row();
            for value in self.sources.iter().map(|source| source.value(row, extent)) {
                bytes += value.as_ref().map_or(0, String::len);
                rows.push(value.as_deref());
            }
            if bytes > MOST_BYTES {
                break;
            }
        }
        rows
    }
}

impl ValueSource {
    fn value(&self, row: usize, extent: usize) -> Option<String> {
        /// A prime above any count of rows, so that neighbouring rows get ranges far apart.
        const STRIDE: usize = 104_729;
        match self {
            ValueSource::Fixed(text) => Some(text.clone()),
            ValueSource::Extents(all) => Some(all[extent].to_owned()),
            ValueSource::Column(values, before) => values[(row + before) % values.len()].clone(),
            ValueSource::List(values) => {
                let items =
                    values.iter().cycle().skip(row * LENGTHS[extent] % values.len()).take(LENGTHS[extent]);
                Some(format!(
                    "{{{}}}",
                    Vec::from_iter(items.flatten().map(|item| array_item(item))).join(",")
                ))
            }
            ValueSource::Bound { values, is_lower, has_both_ends } => {
                let last = values.len() - 1;
                let width = ((last as f64 * WIDTHS[extent]) as usize).max(1).min(last);
                let start = match (has_both_ends, is_lower) {
                    (true, _) => row * STRIDE % (last - width + 1),
                    (false, true) => last - width,
                    (false, false) => 0,
                };
                values[if *is_lower { start } else { start + width }].clone()
            }
        }
    }
}

fn column_of(role: &ParameterRole) -> Option<&TableExpression> {
    match role {
        ParameterRole::Equal(it)
        | ParameterRole::Stored(it)
        | ParameterRole::List(it)
        | ParameterRole::Bound(it, _) => Some(it),
        _ => None,
    }
}

fn columns_of(session: &mut Connection, table: &str) -> Result<Vec<String>> {
    let rows = session.query(&format!(
        "SELECT quote_ident(attname) FROM pg_catalog.pg_attribute WHERE attrelid = {}::regclass AND attnum > 0 ORDER BY attnum",
        escape_literal(table)
    ))?;
    Ok(rows.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?)
}

fn draw<'a>(
    session: &mut Connection,
    roles: &'a [ParameterRole],
) -> Result<BTreeMap<&'a TableExpression, Drawn>> {
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for (role, column) in roles.iter().filter_map(|role| Some((role, column_of(role)?))) {
        let is_a_condition = !matches!(role, ParameterRole::Stored(_));
        by_table.entry((&column.table, &column.alias)).or_default().push((column, is_a_condition));
    }
    let mut drawn = BTreeMap::new();
    for mut columns in by_table.into_values() {
        columns.sort();
        columns.dedup();
        drawn.extend(columns.iter().map(|(column, _)| *column).zip(sample(session, &columns, false)?));
    }
    Ok(drawn)
}

/// The same every time. `columns` are of one table, each with whether it must not be NULL.
fn sample(
    session: &mut Connection,
    columns: &[(&TableExpression, bool)],
    is_sorted: bool,
) -> Result<Vec<Drawn>> {
    let TableExpression { table, alias, .. } = columns[0].0;
    // A plan names each partition, and the values are to come from all.
    let whole = session.query_row(&format!(
        "SELECT root::text, coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(root)), pg_relation_size(root)) / 8192
         FROM (SELECT coalesce(pg_partition_root({name}), {name}::regclass) AS root) t",
        name = escape_literal(table)
    ))?;
    let (root, percent): (String, _) = (whole.get(0)?, (100.0 * PAGES / whole.get::<f64>(1)?).min(100.0));
    let (mut inner, mut outer, mut conditions) = (Vec::new(), Vec::new(), String::new());
    for (index, (TableExpression { expression, .. }, is_required)) in columns.iter().enumerate() {
        inner.push(format!("{expression} AS c{index}"));
        outer.push(format!("c{index}"));
        conditions.extend(is_required.then(|| format!(" AND ({expression}) IS NOT NULL")));
    }
    let rows = session.query(&format!(
        "SELECT {} FROM (SELECT {} FROM {root} {alias} TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0) WHERE true{conditions}
         ORDER BY md5({alias}.ctid::text) LIMIT {MOST_ROWS}) drawn {}",
        outer.join(", "),
        inner.join(", "),
        if is_sorted { "ORDER BY 1" } else { "" }
    ))?;
    let column = |index| rows.iter().map(|row| row.optional(index)).collect::<Result<Drawn, _>>();
    Ok((0..columns.len()).map(column).collect::<Result<_, _>>()?)
}
