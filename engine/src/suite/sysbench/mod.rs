//! The 32 steps of sysbench as Mark Callaghan runs them, in his order.

use super::definition::{StepForm, Suite, SuiteStep, TableLoader, TableRows};
use crate::csv_line;
use crate::script::{Random, write_digits};
use anyhow::Result;

const ROWS_PER_SCALE: u64 = 100_000;
/// The count of rows, in a script.
const ROWS: &str = "100000 * :scale";

pub const SUITE: Suite = Suite {
    name: "sysbench",
    unit: "times 100,000 rows",
    usual_scale: 5.0,
    takes_fractions: false,
    bytes_per_scale: 26e6,
    notice: "",
    settings: &[("synchronous_commit", "off"), ("jit", "off"), ("max_parallel_workers_per_gather", "0")],
    variables: &[],
    schema: "CREATE TABLE sbtest1 (id serial, k integer DEFAULT 0 NOT NULL, c char(120) DEFAULT '' NOT NULL, pad char(60) DEFAULT '' NOT NULL)",
    rows,
    indexes: "ALTER TABLE sbtest1 ADD PRIMARY KEY (id)
        CREATE INDEX k_1 ON sbtest1 (k)
        SELECT setval('sbtest1_id_seq', count(*)) FROM sbtest1",
    steps,
    check: None,
};

fn rows(scale: f64, load: &mut TableLoader) -> Result<()> {
    let (count, mut random) = (scale as u64 * ROWS_PER_SCALE, Random::seeded(1));
    load(vec![TableRows::of("sbtest1", count, 1..=count, move |id, out| {
        out.extend(format!("{id},{},", 1 + random.up_to(count - 1)).bytes());
        write_digits(10, &mut random, out);
        out.push(b',');
        write_digits(5, &mut random, out);
        csv_line!(out, "")
    })])
}

fn draw(name: &str) -> String {
    format!("\\set {name} random(1, {ROWS})\n")
}

/// `value` is each one's expression, by its number from 1.
fn in_list(start: &str, count: u64, value: impl Fn(u64) -> String) -> String {
    let sets = String::from_iter((1..=count).map(|number| format!("\\set v{number} {}\n", value(number))));
    format!(
        "{sets}{start} IN ({});\n",
        Vec::from_iter((1..=count).map(|number| format!(":v{number}"))).join(", ")
    )
}

fn points(start: &str, count: u64) -> String {
    in_list(start, count, |_| format!("random(1, {ROWS})"))
}

/// `sql` has `BETWEEN :a AND :b`.
fn range(sql: &str, length: u64) -> String {
    format!("{}\\set b :a + {}\n{sql};\n", draw("a"), length - 1)
}

fn update_of_c(id: &str) -> String {
    format!("\\set id {id}\n\\setdigits c 10\nUPDATE sbtest1 SET c=:c WHERE id=:id;\n")
}

fn transaction(parts: &[&str]) -> String {
    format!("BEGIN;\n{}COMMIT;\n", parts.concat())
}

fn steps() -> Vec<SuiteStep> {
    let any_row = format!("random(1, {ROWS})");
    // The inverse of Zipf's distribution with the exponent 0.8, which random_zipfian does not take.
    let zipf =
        format!("int(pow(0.8706 + random(0, 999999999) / 1e9 * (pow({ROWS} + 0.5, 0.2) - 0.8706), 5))");
    let point = draw("id") + "SELECT c FROM sbtest1 WHERE id=:id;\n";
    let update_index = draw("id") + "UPDATE sbtest1 SET k=k+1 WHERE id=:id;\n";
    let delete = draw("id") + "DELETE FROM sbtest1 WHERE id=:id;\n";
    let new_row = draw("k") + "\\setdigits c 10\n\\setdigits pad 5\n";
    let put_back = "INSERT INTO sbtest1 (id, k, c, pad) VALUES (:id, :k, :c, :pad);\n";
    let writes = [&update_index, &update_of_c(&any_row), &delete, &new_row, put_back].concat();
    let ranges = [
        ("simple", "SELECT c FROM sbtest1 WHERE id BETWEEN :a AND :b"),
        ("sum", "SELECT SUM(k) FROM sbtest1 WHERE id BETWEEN :a AND :b"),
        ("order", "SELECT c FROM sbtest1 WHERE id BETWEEN :a AND :b ORDER BY c"),
        ("distinct", "SELECT DISTINCT c FROM sbtest1 WHERE id BETWEEN :a AND :b ORDER BY c"),
    ];
    let reads = |length| point.repeat(10) + &String::from_iter(ranges.map(|(_, sql)| range(sql, length)));
    let unprepared = |step| SuiteStep { form: StepForm::Unprepared, ..step };
    let step = SuiteStep::of_one;

    let mut all = vec![
        step(
            "update-inlist",
            "write",
            "\\setdigits c 10\n".to_owned() + &points("UPDATE sbtest1 SET c=:c WHERE id", 10),
        ),
        step("update-index", "write", update_index.clone()),
        step("update-nonindex", "write", update_of_c(&any_row)),
        step("update-one", "write", update_of_c("1")),
        step("update-zipf", "write", update_of_c(&zipf)),
        step("write-only", "write", transaction(&[&writes])),
    ];
    all.extend([10, 100].map(|length| {
        step(&format!("read-write-{length}"), "write", transaction(&[&reads(length), &writes]))
    }));
    let scan = step("scan", "range", "SELECT * FROM sbtest1 WHERE LENGTH(c) < 0;\n".to_owned());
    all.push(SuiteStep { follows_settling: true, ..unprepared(scan) });
    all.extend(
        [10, 100, 10_000]
            .map(|length| step(&format!("read-only-{length}"), "aggregate", transaction(&[&reads(length)]))),
    );
    all.extend(ranges.map(|(name, sql)| {
        step(&format!("read-only-{name}"), "aggregate", transaction(&[&point.repeat(10), &range(sql, 1000)]))
    }));
    all.push(step(
        "read-only-count",
        "aggregate",
        range("SELECT count(c) FROM sbtest1 WHERE id BETWEEN :a AND :b", 1000),
    ));
    all.push(step("point-query", "point", point.clone()));
    let by_id = "SELECT c FROM sbtest1 WHERE id";
    all.extend(
        [10, 100, 1000].map(|count| step(&format!("random-points-{count}"), "point", points(by_id, count))),
    );
    all.push(step("hot-points", "point", in_list(by_id, 100, |number| format!("{ROWS} / 2 + {number}"))));
    for (index, key) in [("pk", "id"), ("si", "k")] {
        let starts = [("covered", ""), ("notcovered", ", c")].map(|(name, more)| {
            (format!("{name}-{index}"), format!("SELECT {key}{more} FROM sbtest1 WHERE {key}"))
        });
        all.extend(
            starts.iter().map(|(name, start)| step(&format!("points-{name}"), "point", points(start, 100))),
        );
        all.extend(starts.iter().map(|(name, start)| {
            step(&format!("range-{name}"), "range", range(&format!("{start} BETWEEN :a AND :b"), 101))
        }));
    }
    all.push(step("delete", "write", delete));
    all.push(unprepared(step(
        "insert",
        "write",
        new_row + "INSERT INTO sbtest1 (k, c, pad) VALUES (:k, :c, :pad);\n",
    )));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_groups_have_the_studys_sizes() {
        let count = |group| super::steps().iter().filter(|step| step.group == group).count();
        assert_eq!(["point", "range", "aggregate", "write"].map(count), [9, 5, 8, 10]);
    }
}
