//! The places in a query where the order of rows decides its answer, and further sort keys for them.

use super::lexer::token_end;
use std::ops::Range;

/// What they return depends on the order in which the rows came.
pub const HEED_ORDER: [&str; 10] = [
    "string_agg",
    "array_agg",
    "array",
    "json_agg",
    "jsonb_agg",
    "json_arrayagg",
    "json_object_agg",
    "jsonb_object_agg",
    "json_objectagg",
    "xmlagg",
];
/// So does what these do, and a condition on it can change the number of rows.
pub const PICK_BY_ORDER: [&str; 10] = [
    "any_value",
    "row_number",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
    "preceding",
    "following",
];
const CUTS: [&str; 3] = ["limit", "offset", "fetch"];
const FRAMES: [&str; 3] = ["rows", "range", "groups"];

/// What is sorted.
#[derive(Debug)]
pub enum SortTarget {
    /// A query's or a subquery's.
    Rows,
    /// With the text of the aggregate's arguments.
    Aggregate(Vec<String>),
    Window,
}

/// The end of an ORDER BY, or where one could stand.
#[derive(Debug)]
pub struct Place {
    pub sorted: SortTarget,
    at: usize,
    has_order: bool,
}

#[derive(Debug, Default)]
pub struct Ordering {
    /// In the order of the text.
    pub places: Vec<Place>,
    /// How many Limit nodes the text accounts for. The planner makes some for min() and max().
    pub limits: usize,
    /// The result itself has an ORDER BY.
    pub is_sorted: bool,
    /// It has a DISTINCT ON without an ORDER BY, which no key could be added to.
    pub is_open: bool,
}

struct OrderingToken {
    range: Range<usize>,
    word: String,
}

impl Ordering {
    pub fn of(sql: &str) -> Self {
        let (bytes, mut at, mut tokens) = (sql.as_bytes(), 0, Vec::new());
        while at < bytes.len() {
            let range = at..token_end(bytes, at);
            let word = String::from_utf8_lossy(&bytes[range.clone()]).to_lowercase();
            at = range.end;
            if !(word.trim().is_empty() || word == ";" || word.starts_with("--") || word.starts_with("/*")) {
                tokens.push(OrderingToken { range, word });
            }
        }
        let count = |words: &[&str]| tokens.iter().filter(|token| words.contains(&&*token.word)).count();
        let mut ordering = Ordering { limits: count(&["min", "max"]), ..Ordering::default() };
        let picks = count(&PICK_BY_ORDER) > 0;
        // Each level has its own tokens, and of the levels inside it only the brackets.
        let (mut outer, mut level) = (Vec::<Vec<&OrderingToken>>::new(), Vec::new());
        for token in &tokens {
            if let Some(parent) = outer.pop_if(|_| [")", "]"].contains(&&*token.word)) {
                ordering.add(
                    sql,
                    &level,
                    &Vec::from_iter(parent.iter().rev().map(|it| &*it.word).take(5)),
                    picks,
                );
                level = parent;
            }
            level.push(token);
            if ["(", "["].contains(&&*token.word) {
                outer.push(std::mem::take(&mut level));
            }
        }
        ordering.add(sql, &level, &[], picks);
        ordering.places.sort_by_key(|place| place.at);
        ordering
    }

    /// `before` has the words that lead up to the level, the last first.
    fn add(&mut self, sql: &str, level: &[&OrderingToken], before: &[&str], picks: bool) {
        let words = Vec::from_iter(level.iter().map(|token| &*token.word));
        let pair = |pair: [&str; 2]| words.windows(2).position(|own| own == pair);
        let order = pair(["order", "by"]);
        let find = |any: &[&str]| {
            (order.unwrap_or(0)..words.len())
                .find(|at| any.contains(&words[*at]) && (*at == 0 || ![".", "as"].contains(&words[at - 1])))
        };
        let Some(first) = words.first().copied() else {
            // Every row is a peer in OVER ().
            self.is_open |= matches!(before, [_, "over", _, _, name] if PICK_BY_ORDER.contains(name))
                || (picks && matches!(before, ["(", "as", ..]));
            return;
        };
        let is_a_query = ["select", "with", "values", "table", "("].contains(&first);
        let (sorted, end) = match before {
            ["(", name, ..] if *name != "array" && (HEED_ORDER.contains(name) || *name == "any_value") => {
                // DISTINCT sorts by the arguments anyway.
                if first == "distinct" {
                    return;
                }
                let text = |argument: &[&OrderingToken]| {
                    Some(sql.get(argument.first()?.range.start..argument.last()?.range.end)?.to_owned())
                };
                let arguments = level[..order.unwrap_or(level.len())].split(|token| token.word == ",");
                (SortTarget::Aggregate(arguments.filter_map(text).collect()), None)
            }
            ["(", "over", rest @ ..] => {
                if !words.contains(&"rows") && !rest.last().is_some_and(|name| PICK_BY_ORDER.contains(name)) {
                    return;
                }
                (SortTarget::Window, find(&FRAMES))
            }
            ["(", "as", ..] if picks && ["partition", "order", "rows"].contains(&first) => {
                (SortTarget::Window, find(&FRAMES))
            }
            _ if is_a_query => {
                let cut = find(&CUTS);
                self.limits += usize::from(cut.is_some());
                self.is_sorted |= before.is_empty() && order.is_some();
                self.is_open |= pair(["distinct", "on"]).is_some() && order.is_none();
                if order.or(cut).is_none() && !matches!(before, ["(", "array", ..]) {
                    return;
                }
                (SortTarget::Rows, cut)
            }
            _ => return,
        };
        let at = end.map_or(level[level.len() - 1].range.end, |end| level[end].range.start);
        self.places.push(Place { sorted, at, has_order: order.is_some() });
    }
}

/// `sql` with each place's keys after its own.
pub fn with_keys<'a>(sql: &str, additions: impl IntoIterator<Item = (&'a Place, String)>) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for (place, keys) in additions {
        text +=
            &format!("{}{} {keys} ", &sql[copied..place.at], if place.has_order { "," } else { " ORDER BY" });
        copied = place.at;
    }
    text + &sql[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_where_an_order_ends_or_could_stand() {
        for marked in [
            "SELECT a FROM t ORDER BY f(a, ')') DESC , K LIMIT 2 -- limit",
            "SELECT (SELECT a FROM t  ORDER BY K LIMIT 1), t.limit, ARRAY[a] FROM t ORDER BY a, K ; -- end",
            "SELECT string_agg(a, ',' ORDER BY b, K ), ARRAY(SELECT 1 ORDER BY K ), array_agg(DISTINCT a)",
            "SELECT lag(a) OVER (ORDER BY b, K ), rank() OVER (ORDER BY b), mode() WITHIN GROUP (ORDER BY b)",
        ] {
            let sql = marked.replace(" ORDER BY K ", "").replace(", K ", "");
            let ordering = Ordering::of(&sql);
            assert_eq!(with_keys(&sql, ordering.places.iter().map(|place| (place, "K".to_owned()))), marked);
        }
    }
}
