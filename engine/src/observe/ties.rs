//! Takes a query's freedom to choose among equal rows away, by adding sort keys, so that two right answers must be
//! the same.

use super::statement::{Explained, Request};
use crate::script::ordering::{self, Ordering, Place, SortTarget};
use crate::store::Checksum;
use crate::wire::Error;

/// For where no key is known. If it never changes the answer, there are no ties that matter.
const SHUFFLE: &str = "pg_catalog.random()";
const SHUFFLES: usize = 4;
const CANNOT_BE_SORTED: &str = "42883";

/// The answers with ties broken one way and the other. None if some choice remains. `run` sends a text with the
/// request's parameters.
pub fn break_both_ways(
    request: &Request,
    explained: &Explained,
    mut run: impl FnMut(String) -> Result<Checksum, Error>,
) -> Option<[Checksum; 2]> {
    let (sql, ordering) = (&request.text, Ordering::of(&request.text));
    if ordering.is_open || request.hides_a_choice(explained, ordering.limits) {
        return None;
    }
    let mut keys = Vec::new();
    for place in &ordering.places {
        let try_key =
            |key: &str| run(format!("EXPLAIN {}", ordering::with_keys(sql, [(place, key.to_owned())])));
        keys.push(keys_for(place, try_key)?);
    }
    let repeats = if keys.iter().flatten().any(|key| key == SHUFFLE) { SHUFFLES } else { 1 };
    let [ascending, descending] = ["ASC", "DESC"].map(|way| {
        let list =
            |keys: &Vec<String>| Vec::from_iter(keys.iter().map(|key| format!("{key} {way}"))).join(", ");
        let text = ordering::with_keys(sql, ordering.places.iter().zip(keys.iter().map(list)));
        let first = run(text.clone()).ok()?;
        let is_alike = |next: Checksum| next.matches(&first) && next.has_the_order_of(&first);
        (1..repeats).all(|_| run(text.clone()).is_ok_and(is_alike)).then_some(first)
    });
    Some([ascending?, descending?])
}

/// The server tells which keys it takes: the text does not show a query's columns, nor their types.
fn keys_for(place: &Place, mut try_key: impl FnMut(&str) -> Result<Checksum, Error>) -> Option<Vec<String>> {
    let (mut keys, mut has_all) = (Vec::new(), true);
    match &place.sorted {
        SortTarget::Rows => {
            for column in (1..).map(|column: usize| column.to_string()) {
                match try_key(&column) {
                    Ok(_) => keys.push(column),
                    Err(Error::Server(error)) if error.sqlstate == CANNOT_BE_SORTED => has_all = false,
                    Err(_) => break,
                }
            }
        }
        SortTarget::Aggregate(arguments) => {
            keys.extend(arguments.iter().map(|argument| format!("({argument})::text COLLATE \"C\"")));
        }
        SortTarget::Window => {}
    }
    keys.extend((keys.is_empty() || !has_all).then(|| SHUFFLE.to_owned()));
    try_key(&keys.join(", ")).ok().map(|_| keys)
}
