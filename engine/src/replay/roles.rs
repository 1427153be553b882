//! What each parameter does in a plan, which tells where its values can come from.

use super::generic_plan::{GenericPlan, table_of};
use crate::capture::tokens::{self, Lexeme, SqlToken};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The keys of a node that decide which rows it reads.
const CONDITIONS: [&str; 10] = [
    "Index Cond",
    "Recheck Cond",
    "Filter",
    "Join Filter",
    "Hash Cond",
    "Merge Cond",
    "One-Time Filter",
    "Function Call",
    "Order By",
    "TID Cond",
];
/// Their work does not depend on their arguments' values.
const STEADY_FUNCTIONS: &str = "coalesce nullif greatest least round trunc abs to_char concat concat_ws format lower upper \
    substr substring left right replace split_part md5 sum count avg min max string_agg array_agg json_build_object \
    jsonb_build_object json_build_array jsonb_build_array row percentile_disc percentile_cont lag lead";
/// A column's own value passes through them.
const AROUND_A_VALUE: [&str; 5] = ["any", "all", "lower", "upper", "row"];
const KEYWORDS: [&str; 10] = ["and", "or", "not", "when", "then", "else", "case", "where", "over", "by"];

/// An expression over one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableExpression {
    pub table: String,
    pub alias: String,
    pub expression: String,
}

/// Where a parameter has several, the last in this order counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ParameterRole {
    /// It only shapes what is returned or stored.
    Shaping,
    /// It decides the work, and nothing tells its values.
    Opaque,
    /// It decides how far the work goes, as an OFFSET or the days in `now() - $1` do.
    Extent,
    Limit,
    Stored(TableExpression),
    /// Whether it is the lower one.
    Bound(TableExpression, bool),
    List(TableExpression),
    Equal(TableExpression),
}

/// By the query's parameters, from 0. `columns` has, for each table that is inserted into, its columns by their places.
pub fn of(plan: &GenericPlan, columns: &BTreeMap<String, Vec<String>>) -> Vec<(usize, ParameterRole)> {
    let (nodes, mut roles) = (plan.nodes(), in_the_text(plan));
    let tables =
        BTreeMap::from_iter(nodes.iter().filter_map(|node| Some((node["Alias"].as_str()?, table_of(node)?))));
    for (key, value) in nodes.iter().filter_map(|node| node.as_object()).flatten() {
        let texts = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .filter_map(Value::as_str);
        for text in texts.filter(|text| text.contains('$') && key != "Subplan Name") {
            let all = tokens::tokens(text);
            let expression =
                PlanExpression { text, openings: tokens::openings(&all), tokens: all, tables: &tables };
            for (at, token) in
                expression.tokens.iter().enumerate().filter(|(_, it)| it.lexeme == Lexeme::Parameter)
            {
                let role = expression.role_at(at, CONDITIONS.contains(&key.as_str()));
                roles.extend(plan.parameter(token.text).map(|parameter| (parameter, role)));
            }
        }
    }
    for (node, row) in plan.insertions() {
        let Some((table, names)) = table_of(node).and_then(|table| columns.get_key_value(&table)) else {
            continue;
        };
        let stored =
            |(text, name): (&&str, &String)| Some((plan.bare_parameter(text)?, stored_in(table, name)));
        roles.extend(row.iter().zip(names).filter_map(stored));
    }
    roles
}

fn stored_in(table: &str, column: &str) -> ParameterRole {
    ParameterRole::Stored(TableExpression {
        table: table.to_owned(),
        alias: "stored".to_owned(),
        expression: column.to_owned(),
    })
}

/// A plan shows neither limits, nor the columns that an UPDATE sets, nor a procedure's arguments.
fn in_the_text(plan: &GenericPlan) -> Vec<(usize, ParameterRole)> {
    let (all, nodes) = (tokens::tokens(plan.sql.parameterised()), plan.nodes());
    let (openings, updated) =
        (tokens::openings(&all), nodes.iter().find(|node| node["Operation"] == "Update"));
    let set = all.iter().position(|token| token.is("set"));
    let role = |at: usize| match &all[..at] {
        [.., word] if word.is_among(&["limit", "first", "next"]) && openings[at].is_none() => {
            ParameterRole::Limit
        }
        [.., word] if word.is_among(&["limit", "first", "next", "offset"]) => ParameterRole::Extent,
        [.., lead, column, sign]
            if sign.is("=") && lead.is_among(&["set", ","]) && set.is_some_and(|set| set < at) =>
        {
            let table = updated.and_then(|node| table_of(node));
            table.map_or(ParameterRole::Shaping, |table| stored_in(&table, column.text))
        }
        _ if nodes.is_empty() => ParameterRole::Opaque,
        _ => ParameterRole::Shaping,
    };
    let mentions = all.iter().enumerate().filter(|(_, token)| token.lexeme == Lexeme::Parameter);
    mentions.filter_map(|(at, token)| Some((plan.parameter(token.text)?, role(at)))).collect()
}

/// EXPLAIN puts every operator with its operands in parentheses.
struct PlanExpression<'a> {
    text: &'a str,
    tokens: Vec<SqlToken<'a>>,
    openings: Vec<Option<usize>>,
    /// By alias.
    tables: &'a BTreeMap<&'a str, String>,
}

impl PlanExpression<'_> {
    fn role_at(&self, at: usize, is_a_condition: bool) -> ParameterRole {
        let (mut inner, mut is_steady, mut is_plain, mut is_an_offset) = (at, true, true, false);
        while let Some(opening) = self.openings[inner] {
            let function = opening.checked_sub(1).map(|before| &self.tokens[before]);
            let function = function.filter(|it| it.lexeme == Lexeme::Word && !it.is_among(&KEYWORDS));
            is_steady &= function.is_none_or(|it| {
                it.is_among(&AROUND_A_VALUE) || STEADY_FUNCTIONS.split(' ').any(|name| it.is(name))
            });
            is_plain &= function.is_none_or(|it| it.is_among(&AROUND_A_VALUE));
            let end = (inner..self.tokens.len())
                .find(|it| self.tokens[*it].is(")") && self.openings[*it] == self.openings[opening]);
            match end.and_then(|end| Some((self.operator(opening, end)?, end))) {
                Some(((operator, "+" | "-" | "*"), _)) => is_an_offset |= inner > operator.start,
                Some((
                    (operator, sign @ ("=" | "<>" | "<" | "<=" | ">" | ">=" | "@>" | "<@" | "&&")),
                    end,
                )) => {
                    let is_on_the_right = inner > operator.start;
                    let other = if is_on_the_right { opening + 1..operator.start } else { operator.end..end };
                    let is_a_list = self.tokens[operator.end].is_among(&["any", "all"])
                        && is_on_the_right
                        && !self.tokens[operator.end..at].iter().any(|token| token.is("array"));
                    match (self.over_one_table(other, is_a_condition).filter(|_| is_plain), sign) {
                        (None, _) => break,
                        _ if is_an_offset => return ParameterRole::Extent,
                        (Some(it), "<" | "<=") => return ParameterRole::Bound(it, !is_on_the_right),
                        (Some(it), ">" | ">=") => return ParameterRole::Bound(it, is_on_the_right),
                        (Some(it), _) if is_a_list => return ParameterRole::List(it),
                        (Some(it), _) => return ParameterRole::Equal(it),
                    }
                }
                Some(_) => is_plain = false,
                None => {}
            }
            inner = opening;
        }
        if is_steady && !is_a_condition { ParameterRole::Shaping } else { ParameterRole::Opaque }
    }

    /// The tokens and the text of the operator between two parentheses.
    fn operator(&self, opening: usize, end: usize) -> Option<(std::ops::Range<usize>, &str)> {
        let is_a_sign =
            |at: &usize| self.tokens[*at].text.bytes().all(|byte| b"+-*/<>=~!@#%^&|`?".contains(&byte));
        let is_between_spaces = |at: &usize| self.text[..self.tokens[*at].start].ends_with(' ');
        let start = (opening + 2..end)
            .find(|at| self.openings[*at] == Some(opening) && is_a_sign(at) && is_between_spaces(at))?;
        let after = (start + 1..end).find(|at| !is_a_sign(at) || is_between_spaces(at))?;
        Some((start..after, &self.text[self.tokens[start].start..self.tokens[after - 1].range().end]))
    }

    /// Outside conditions only a column will do, since a call there may be an aggregate's.
    fn over_one_table(&self, range: std::ops::Range<usize>, is_a_condition: bool) -> Option<TableExpression> {
        let own = &self.tokens[range];
        let aliases = own.windows(2).filter(|two| two[1].is(".")).map(|two| two[0].text.trim_matches('"'));
        let aliases = BTreeSet::from_iter(aliases.filter(|alias| self.tables.contains_key(alias)));
        let has_a_call = own.windows(2).any(|two| two[0].lexeme == Lexeme::Word && two[1].is("("));
        let is_open = |token: &SqlToken| {
            token.lexeme == Lexeme::Parameter || token.is_among(&["subplan", "initplan", "row"])
        };
        let alias = match Vec::from_iter(aliases)[..] {
            _ if own.iter().any(is_open) || (has_a_call && !is_a_condition) => return None,
            [alias] => alias,
            // With a single table, only its conditions name it.
            [] if !is_a_condition && self.tables.len() == 1 => self.tables.keys().next()?,
            _ => return None,
        };
        let expression = self.text[own.first()?.start..own.last()?.range().end].to_owned();
        let (table, alias) =
            (self.tables.get(alias)?.clone(), postgres_protocol::escape::escape_identifier(alias));
        Some(TableExpression { table, alias, expression })
    }
}
