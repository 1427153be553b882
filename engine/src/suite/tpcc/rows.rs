//! The first rows of the nine tables. The same scale always gives the same ones.

use crate::csv_line;
use crate::script::Random;
use crate::suite::definition::{TableLoader, TableRows};
use anyhow::Result;

const ITEMS: u64 = 100_000;
const DISTRICTS: u64 = 10;
/// Of customers, and of orders.
const PER_DISTRICT: u64 = 3000;
const FIRST_NEW_ORDER: u64 = 2101;
const DATE: &str = "2026-01-01 00:00";
const SYLLABLES: [&str; 10] =
    ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];

struct FieldValues(Random);

impl FieldValues {
    fn between(&mut self, low: u64, high: u64) -> u64 {
        low + self.0.up_to(high - low)
    }

    /// Letters and digits.
    fn text(&mut self, shortest: u64, longest: u64) -> String {
        const SIGNS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let (length, mut text) = (self.between(shortest, longest) as usize, String::new());
        while text.len() < length {
            text.extend(
                self.0
                    .next_u64()
                    .to_le_bytes()
                    .map(|byte| char::from(SIGNS[usize::from(byte) % SIGNS.len()])),
            );
        }
        text.truncate(length);
        text
    }

    fn address(&mut self) -> String {
        let [street, more, city] = [(); 3].map(|()| self.text(10, 20));
        format!("{street},{more},{city},{},{:04}11111", self.text(2, 2), self.between(0, 9999))
    }

    fn rate(&mut self, highest: u64) -> String {
        format!("0.{:04}", self.between(0, highest))
    }

    fn money(&mut self, lowest_cents: u64, highest_cents: u64) -> String {
        let cents = self.between(lowest_cents, highest_cents);
        format!("{}.{:02}", cents / 100, cents % 100)
    }

    fn description(&mut self) -> String {
        const MARK: &str = "ORIGINAL";
        let mut text = self.text(26, 50);
        if self.between(1, 10) == 1 {
            let at = self.0.up_to((text.len() - MARK.len()) as u64) as usize;
            text.replace_range(at..at + MARK.len(), MARK);
        }
        text
    }

    fn last_name(&mut self, customer: u64) -> String {
        let number = match customer {
            ..=1000 => customer - 1,
            _ => ((self.between(0, 255) | self.between(0, 999)) + 157) % 1000,
        };
        [100, 10, 1].map(|place| SYLLABLES[(number / place % 10) as usize]).concat()
    }
}

/// The order and its lines are written apart, and must agree.
fn lines_of([warehouse, district, order]: [u64; 3]) -> u64 {
    5 + Random::seeded((warehouse * DISTRICTS + district) * PER_DISTRICT + order).up_to(10)
}

/// `write` gets the warehouse, the district and the row's number in that, each from 1.
fn table(
    name: &'static str,
    [warehouses, districts, rows]: [u64; 3],
    mut write: impl FnMut([u64; 3], &mut FieldValues, &mut Vec<u8>) -> u64 + Send + 'static,
) -> TableRows<'static> {
    let (count, mut values) =
        (warehouses * districts * rows, FieldValues(Random::seeded(name.bytes().map(u64::from).sum())));
    let keys = (0..count)
        .map(move |index| [index / rows / districts + 1, index / rows % districts + 1, index % rows + 1]);
    TableRows::of(name, count, keys, move |key, out| write(key, &mut values, out))
}

pub fn all(scale: f64, load: &mut TableLoader) -> Result<()> {
    let (warehouses, mut customers) = (scale as u64, Vec::from_iter(1..=PER_DISTRICT));
    let in_districts = [warehouses, DISTRICTS, PER_DISTRICT];
    let lines = table("order_line", in_districts, |key @ [w, d, order], values, out| {
        let line = |number| {
            let (date, amount) =
                if order < FIRST_NEW_ORDER { (DATE, "0".to_owned()) } else { ("", values.money(1, 999_999)) };
            csv_line!(
                out,
                "{w},{d},{order},{number},{},{w},{date},5,{amount},{}",
                values.between(1, ITEMS),
                values.text(24, 24)
            )
        };
        (1..=lines_of(key)).map(line).sum()
    });
    load(vec![
        TableRows { count: lines.count * 10, ..lines },
        table("stock", [warehouses, 1, ITEMS], |[w, _, item], values, out| {
            let notes = [(); DISTRICTS as usize].map(|()| values.text(24, 24)).join(",");
            csv_line!(out, "{w},{item},{},{notes},0,0,0,{}", values.between(10, 100), values.description())
        }),
        table("customer", in_districts, |[w, d, id], values, out| {
            let (first, last, address) = (values.text(8, 16), values.last_name(id), values.address());
            let (phone, credit) =
                (values.between(0, 10u64.pow(16) - 1), if values.between(1, 10) == 1 { "BC" } else { "GC" });
            let (discount, data) = (values.rate(5000), values.text(300, 500));
            csv_line!(
                out,
                "{w},{d},{id},{first},OE,{last},{address},{phone:016},{DATE},{credit},50000,{discount},-10,10,1,0,{data}"
            )
        }),
        table("item", [1, 1, ITEMS], |[.., id], values, out| {
            let (image, name, price) =
                (values.between(1, 10_000), values.text(14, 24), values.money(100, 10_000));
            csv_line!(out, "{id},{image},{name},{price},{}", values.description())
        }),
        table("history", in_districts, |[w, d, id], values, out| {
            csv_line!(out, "{id},{d},{w},{d},{w},{DATE},10,{}", values.text(12, 24))
        }),
        table("orders", in_districts, move |key @ [w, d, order], values, out| {
            // One step of a shuffle, so that each customer has one order.
            customers.swap(order as usize - 1, values.between(order, PER_DISTRICT) as usize - 1);
            let carrier =
                if order < FIRST_NEW_ORDER { values.between(1, 10).to_string() } else { String::new() };
            csv_line!(
                out,
                "{w},{d},{order},{},{DATE},{carrier},{},1",
                customers[order as usize - 1],
                lines_of(key)
            )
        }),
        table(
            "new_order",
            [warehouses, DISTRICTS, PER_DISTRICT - FIRST_NEW_ORDER + 1],
            |[w, d, number], _, out| csv_line!(out, "{w},{d},{}", FIRST_NEW_ORDER + number - 1),
        ),
        table("district", [warehouses, DISTRICTS, 1], |[w, d, _], values, out| {
            csv_line!(
                out,
                "{w},{d},{},{},{},30000,{}",
                values.text(6, 10),
                values.address(),
                values.rate(2000),
                PER_DISTRICT + 1
            )
        }),
        table("warehouse", [warehouses, 1, 1], |[w, ..], values, out| {
            csv_line!(out, "{w},{},{},{},300000", values.text(6, 10), values.address(), values.rate(2000))
        }),
    ])
}
