//! Derived from TPC-C. Each transaction is one call of a function in `schema.sql`, with values that a script draws.

mod rows;

use super::definition::{Suite, SuiteStep};

pub const SUITE: Suite = Suite {
    name: "tpcc-like",
    unit: "warehouses",
    usual_scale: 2.0,
    takes_fractions: false,
    bytes_per_scale: 105e6,
    notice: "tpcc-like is derived from TPC-C and does not comply with its specification, so its figures are not comparable \
             with published TPC results.",
    settings: &[],
    variables: &[("think_time", "0")],
    schema: include_str!("schema.sql"),
    rows: rows::all,
    indexes: include_str!("indexes.sql"),
    steps,
    check: Some(include_str!("check.sql")),
};

const MOST_ITEMS: usize = 15;

/// Each with its weight, and its keying time and mean think time in seconds.
const TRANSACTIONS: [(&str, &str, u32, [u32; 2]); 5] = [
    ("new-order", include_str!("new-order.sql"), 45, [18, 12]),
    ("payment", include_str!("payment.sql"), 43, [3, 12]),
    ("order-status", include_str!("order-status.sql"), 4, [2, 10]),
    ("delivery", include_str!("delivery.sql"), 4, [2, 5]),
    ("stock-level", include_str!("stock-level.sql"), 4, [2, 5]),
];

fn steps() -> Vec<SuiteStep> {
    let for_each_item = |text: &str, joint| {
        Vec::from_iter((1..=MOST_ITEMS).map(|n| text.replace('#', &n.to_string()))).join(joint)
    };
    let script = |(name, text, weight, [keying, thinking]): (&str, &str, u32, [u32; 2])| {
        let text = [include_str!("terminal.sql"), text]
            .concat()
            .replace("{keying}", &keying.to_string())
            .replace("{thinking}", &thinking.to_string())
            .replace("{draw the items}\n", &for_each_item(include_str!("item.sql"), ""))
            .replace("{draw the customer}\n", include_str!("customer.sql"));
        let with_array = |text: String, name| {
            text.replace(&format!("{{each {name}}}"), &for_each_item(&format!(":{name}#"), ", "))
        };
        (name.to_owned(), ["item", "supplier", "quantity"].into_iter().fold(text, with_array), Some(weight))
    };
    vec![SuiteStep {
        name: SUITE.name.to_owned(),
        scripts: TRANSACTIONS.map(script).into(),
        ..SuiteStep::default()
    }]
}
