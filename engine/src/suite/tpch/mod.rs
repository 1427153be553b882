//! Derived from TPC-H. The rows and the queries' templates come from the crate tpchgen.

use super::definition::{StepForm, Suite, SuiteStep, TableLoader, TableRows};
use crate::csv_line;
use anyhow::Result;
use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;
use tpchgen::{csv, generators};

pub const SUITE: Suite = Suite {
    name: "tpch-like",
    unit: "times 1,500,000 orders",
    usual_scale: 0.1,
    takes_fractions: true,
    bytes_per_scale: 1.65e9,
    notice: "tpch-like is derived from TPC-H and does not comply with its specification, so its figures are not comparable \
             with published TPC results.",
    settings: &[],
    variables: &[],
    schema: include_str!("schema.sql"),
    rows,
    indexes: include_str!("indexes.sql"),
    steps,
    check: None,
};

/// For each query, the values for its holes that the published answers are for, and its limit.
const QUERIES: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    // 0.0001 over the scale.
    ("GERMANY|(SELECT 1.0 / count(*) FROM supplier)", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

fn steps() -> Vec<SuiteStep> {
    let step = |(number, (values, limit)): (i32, (&str, Option<u32>))| {
        let template =
            tpchgen::q_and_a::queries::query(number).unwrap_or_default().replace(" day (3)", " day");
        // `:10` begins like `:1`.
        let values = Vec::from_iter(values.split('|').enumerate()).into_iter().rev();
        let sql = values.fold(template, |sql, (index, value)| sql.replace(&format!(":{}", index + 1), value));
        let sql = with_its_view_inside(sql.trim()).unwrap_or(sql);
        let limit = limit.map(|limit| format!("\nlimit {limit}")).unwrap_or_default();
        let text = format!("{}{limit};\n", sql.trim().trim_end_matches(';'));
        SuiteStep { form: StepForm::Query, ..SuiteStep::of_one(&format!("q{number:02}"), "all", text) }
    };
    (1..).zip(QUERIES).map(step).collect()
}

/// The fifteenth makes a view, uses it and drops it. That would make it a query that writes.
fn with_its_view_inside(sql: &str) -> Option<String> {
    let sql = sql.strip_prefix("create view")?.replace(":s", "");
    let [view, query, ..] = Vec::from_iter(sql.split(';'))[..] else { return None };
    let (name, definition) = view.split_once(" as")?;
    Some(format!("with{name} as ({definition}\n){query}"))
}

fn rows(scale: f64, load: &mut TableLoader) -> Result<()> {
    /// The size that dbgen has. The crate's own pool would stay in memory while we measure.
    const POOL_BYTES: i32 = 300 << 20;
    let distributions = Distributions::static_default();
    let pool = &TextPool::new(POOL_BYTES, distributions);
    macro_rules! table {
        ($name:literal, $count:expr, $line:ident, $generator:expr) => {
            TableRows::of($name, ($count * scale) as u64, $generator.iter(), |row, out| {
                csv_line!(out, "{}", csv::$line::new(row))
            })
        };
        ($name:literal, $count:expr, $line:ident from $generator:ident) => {
            table!(
                $name,
                $count,
                $line,
                generators::$generator::new_with_distributions_and_text_pool(
                    scale,
                    1,
                    1,
                    distributions,
                    pool
                )
            )
        };
    }
    load(vec![
        table!("lineitem", 6e6, LineItemCsv from LineItemGenerator),
        table!("orders", 1.5e6, OrderCsv from OrderGenerator),
        table!(
            "partsupp",
            8e5,
            PartSuppCsv,
            generators::PartSuppGenerator::new_with_text_pool(scale, 1, 1, pool)
        ),
        table!("part", 2e5, PartCsv from PartGenerator),
        table!("customer", 1.5e5, CustomerCsv from CustomerGenerator),
        table!("supplier", 1e4, SupplierCsv from SupplierGenerator),
        table!(
            "nation",
            0.0,
            NationCsv,
            generators::NationGenerator::new_with_distributions_and_text_pool(distributions, pool)
        ),
        table!(
            "region",
            0.0,
            RegionCsv,
            generators::RegionGenerator::new_with_distributions_and_text_pool(distributions, pool)
        ),
    ])
}
