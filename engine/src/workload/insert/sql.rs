//! The benchmark's statements, as text. Rows are written without allocating or formatting machinery.

use crate::experiment::insert_benchmark::{DeleteShape, InsertStep, Phase};
use crate::script::Random;
use std::fmt::{Display, Write};
use std::ops::Range;

const CASH_REGISTERS: u64 = 1000;
const CUSTOMERS: u64 = 100_000;
const PRODUCTS: u64 = 10_000;
const PRICES: u64 = 500;
const DATA_LENGTHS: Range<u64> = 10..21;
const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const KEYS_PER_QUERY: usize = 10;

/// A secondary index, and the range query that it serves.
struct InsertIndex {
    name: &'static str,
    columns: &'static str,
    condition: &'static str,
    values: u64,
}

const INDEXES: [InsertIndex; 3] = [
    InsertIndex {
        name: "marketsegment",
        columns: "productid, customerid, price",
        condition: "productid >= $1",
        values: PRODUCTS,
    },
    InsertIndex {
        name: "registersegment",
        columns: "cashregisterid, customerid, price",
        condition: "cashregisterid > $1",
        values: CASH_REGISTERS,
    },
    InsertIndex {
        name: "pdc",
        columns: "price, dateandtime, customerid",
        condition: "price >= $1",
        values: PRICES,
    },
];

/// One client's.
#[derive(Clone)]
pub struct InsertTable {
    pub name: String,
    /// With its schema, if it has to be named.
    pub path: String,
}

/// One of the statements that a step repeats.
pub struct Specimen {
    /// What reports call it.
    pub name: String,
    pub text: String,
    /// With values, as it is sent.
    pub sent: String,
}

fn push_number(text: &mut String, number: u64) {
    text.push_str(itoa::Buffer::new().format(number));
}

impl InsertTable {
    /// `schema` needs no quoting.
    pub fn of_client(client: usize, schema: Option<&str>) -> Self {
        let name = format!("pi{}", client + 1);
        InsertTable { path: schema.map_or(name.clone(), |schema| format!("{schema}.{name}")), name }
    }

    pub(super) fn creation(&self) -> [String; 2] {
        let path = &self.path;
        [
            format!(
                "CREATE TABLE {path} (transactionid bigserial PRIMARY KEY, dateandtime timestamp without time zone, \
                 cashregisterid int NOT NULL, customerid int NOT NULL, productid int NOT NULL, price int NOT NULL, \
                 data varchar(4000))"
            ),
            format!("ALTER SEQUENCE {path}_transactionid_seq CACHE 1000"),
        ]
    }

    /// None after the last.
    pub(super) fn index(&self, number: usize) -> Option<String> {
        let InsertIndex { name, columns, .. } = INDEXES.get(number)?;
        Some(format!("CREATE INDEX {}_{name} ON {} ({columns})", self.name, self.path))
    }

    pub(super) fn insert(&self, rows: u64, time: &str, random: &mut Random, text: &mut String) {
        text.extend([
            "INSERT INTO ",
            &self.path,
            " (dateandtime, cashregisterid, customerid, productid, price, data) VALUES ",
        ]);
        for row in 0..rows {
            text.extend([if row == 0 { "('" } else { ",('" }, time, "'"]);
            for values in [CASH_REGISTERS, CUSTOMERS, PRODUCTS, PRICES] {
                text.push(',');
                push_number(text, random.up_to(values - 1));
            }
            // So the server has to cast the price from numeric.
            text.push_str(".00,'");
            let length = DATA_LENGTHS.start + random.up_to(DATA_LENGTHS.end - DATA_LENGTHS.start - 1);
            let (drawn, bits) = (length * 3 / 8, random.next_u64());
            text.push_str(&"aaaaaaaaaaaaaaaaaaaa"[..(length - drawn) as usize]);
            text.extend((0..drawn).map(|place| char::from(BASE64[(bits >> (58 - 6 * place)) as usize % 64])));
            text.push_str("')");
        }
    }

    /// The bounds are literals on purpose: they make the planner look for the index's lowest live entry.
    pub(super) fn delete(&self, shape: DeleteShape, first_id: u64, rows: u64, text: &mut String) {
        self.write_delete(shape, first_id, first_id + rows, rows, text);
    }

    fn write_delete(
        &self,
        shape: DeleteShape,
        start: impl Display,
        end: impl Display,
        rows: u64,
        text: &mut String,
    ) {
        let path = &self.path;
        // Writing to a String cannot fail.
        let _ = match shape {
            DeleteShape::Range => {
                write!(text, "DELETE FROM {path} WHERE (transactionid >= {start} AND transactionid < {end})")
            }
            DeleteShape::Subquery => write!(
                text,
                "DELETE FROM {path} WHERE transactionid IN (SELECT transactionid FROM {path} \
                 WHERE transactionid >= {start} ORDER BY transactionid ASC LIMIT {rows})"
            ),
        };
    }

    /// `function` is min or max.
    pub(super) fn look_up(&self, function: &str, text: &mut String) {
        text.extend(["SELECT ", function, "(transactionid) FROM ", &self.path]);
    }

    /// Each query's name, its parameters' types and its text.
    fn queries(&self, phase: Phase) -> Vec<(&'static str, String, String)> {
        let path = &self.path;
        let range = |InsertIndex { name, columns, condition, .. }: &InsertIndex| {
            let text = format!("SELECT {columns} FROM {path} WHERE {condition} ORDER BY {columns} LIMIT 10");
            (*name, "int".to_owned(), text)
        };
        match phase {
            Phase::RangeQueries(_) => INDEXES.iter().map(range).collect(),
            Phase::PointQueries(_) => {
                let keys = Vec::from_iter((1..=KEYS_PER_QUERY).map(|number| format!("${number}"))).join(", ");
                let text = format!(
                    "SELECT transactionid, productid, data FROM {path} WHERE transactionid IN ({keys})"
                );
                vec![("point", ["int"; KEYS_PER_QUERY].join(", "), text)]
            }
            _ => Vec::new(),
        }
    }

    pub fn preparations(&self, phase: Phase) -> impl Iterator<Item = String> {
        self.queries(phase)
            .into_iter()
            .map(|(name, types, text)| format!("PREPARE {name} ({types}) AS {text}"))
    }

    /// The step's queries and its delete, for a table that holds `ids`.
    pub fn specimens(&self, step: InsertStep, ids: Range<u64>) -> Vec<Specimen> {
        let query = |(number, (name, _, text)): (usize, (&str, String, String))| {
            let mut sent = String::new();
            match step.phase {
                Phase::PointQueries(_) => point_query(ids.clone(), &mut Random::seeded(0), &mut sent),
                _ => range_query_for(&INDEXES[number], INDEXES[number].values / 2, &mut sent),
            }
            Specimen { name: format!("the query {name}"), text, sent }
        };
        let (shape, rows) = (step.benchmark.delete_shape, step.rows_per_statement());
        let mut delete = Specimen { name: "the delete".to_owned(), text: String::new(), sent: String::new() };
        self.write_delete(shape, "a", format_args!("a + {rows}"), rows, &mut delete.text);
        self.delete(shape, ids.start, rows, &mut delete.sent);
        let queries = self.queries(step.phase).into_iter().enumerate().map(query);
        queries.chain(step.has_deletes().then_some(delete)).collect()
    }
}

pub fn range_query(random: &mut Random, text: &mut String) {
    let index = &INDEXES[random.up_to(INDEXES.len() as u64 - 1) as usize];
    range_query_for(index, random.up_to(index.values - 1), text);
}

fn range_query_for(index: &InsertIndex, value: u64, text: &mut String) {
    text.extend(["EXECUTE ", index.name, " ("]);
    push_number(text, value);
    text.push(')');
}

pub fn point_query(ids: Range<u64>, random: &mut Random, text: &mut String) {
    text.push_str("EXECUTE point ");
    for key in 0..KEYS_PER_QUERY {
        text.push(if key == 0 { '(' } else { ',' });
        push_number(text, ids.start + random.up_to(ids.end.saturating_sub(ids.start + 1)));
    }
    text.push(')');
}
