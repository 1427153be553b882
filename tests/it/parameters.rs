//! Parameter files as people and spreadsheets save them.

use crate::fixture::with_landlord;
use crate::sandbox::Sandbox;
use std::io::Read;

const SCHEMA: &str = "CREATE SCHEMA shop; CREATE DOMAIN day AS date;
    CREATE TABLE shop.sales (id int, made day, amount numeric, code text);
    INSERT INTO shop.sales VALUES (1200, '2026-02-03', 1.234, '1.10.12'), (12, '2026-02-25', 1234.5, '1,234'),
        (3, '2026-02-25', 2, ''), (4, '2026-02-25', 2, ' 25.02.2026 '), (5, NULL, NULL, NULL)";
/// It divides by zero unless the values are exactly those of a row.
const FIND: &str =
    "SELECT 1 / count(*) FROM sales WHERE (id = $1 AND made = $2 AND amount = $3 AND code = $4)
    OR (id = $1 AND made IS NULL AND $2 IS NULL AND $3 IS NULL AND $4 IS NULL)";
const CLEAN: &str =
    "id,made,amount,code\n1200,2026-02-03,1.234,1.10.12\n12,2026-02-25,1234.5,\"1,234\"\n5,,,\n";

#[test]
fn the_server_gets_the_values_that_were_meant() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.sql", SCHEMA);
    std::fs::create_dir(sandbox.path("q")).unwrap();
    let german = "Umsätze;;;\r\n;;;\r\nNr;Tag;Betrag;Code\r\n1.200;03.02.2026;1,234;1.10.12\r\n\
                  12;25.02.2026;1.234,5;1,234\r\n";
    let with_tabs = format!("\u{feff}{}", german.replace(';', "\t").replace("1.200", "1200"));
    let files: [(&str, Vec<u8>); 6] = [
        ("clean", CLEAN.into()),
        ("german", german.into()),
        ("utf-16", with_tabs.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (
            "american",
            "sep=,\n\"1,200\", 2/3/2026, $1.234, 1.10.12\n1.2E+01,2/25/2026,\"1,234.50\",\"1,234\"".into(),
        ),
        ("quoted", "3,2026-02-25,2,\"\"\n4,2026-02-25,2,\" 25.02.2026 \"\n\"5\",\"\",\"\",\n".into()),
        ("reordered", "Code,Remark,Amount,Made,ID\n1.10.12,fine,1.234,2026-02-03,1200\n".into()),
    ];
    for (name, values) in &files {
        sandbox.write(&format!("q/{name}.sql"), format!("SET search_path = shop; {FIND}"));
        sandbox.write(&format!("q/{name}.csv"), values);
    }
    let temporary = "CREATE TEMP TABLE sales (LIKE shop.sales); INSERT INTO sales VALUES ($1, $2, $3, $4);
        SELECT 1 / count(*) FROM (TABLE sales INTERSECT TABLE shop.sales) AS found";
    sandbox.write("q/temporary.sql", temporary);
    sandbox.write("q/temporary.csv", german);
    // A query that broke would make the exit code 4.
    let report = sandbox.compare("18 --setup schema.sql --queries q --rounds 1");
    assert_eq!(report["results"].as_array().unwrap().len(), files.len() + 1);

    // Runs that were stored with this checksum must go on resuming.
    let json = r#"[["1200","2026-02-03","1.234","1.10.12"],["12","2026-02-25","1234.5","1,234"],["5",null,null,null]]"#;
    let (_, checksum) =
        pgversus::experiment::ParameterFile::check(sandbox.path("q/clean.csv"), vec![None; 4]).unwrap();
    assert_eq!(checksum, pgversus::host::disk::sha256(json.as_bytes()).unwrap());

    sandbox.write("q/clean.csv", b"id,made,amount,code\n1,,,K\xf6ln");
    sandbox.refuses("18 --queries q", &["clean.csv:2: this line is not UTF-8"]);
}

#[test]
fn dates_that_could_be_either_are_refused_unless_they_are_text() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::without_builds();
        sandbox.write("q.csv", "since\n01.01.2026\n03.02.2026\n");
        let line = format!("{} --in-place --queries q.sql --rounds 1", landlord.uri());
        sandbox.write("q.sql", "SELECT now() > $1");
        sandbox.refuses(&line, &["q.csv:3: for $1, the day or the month could come first", "2026-02-03"]);
        sandbox.write("q.sql", "SELECT 1 / ($1 IN ('01.01.2026', '03.02.2026'))::int");
        sandbox.compare(&line);
    });
}

#[test]
fn the_largest_file_with_millions_of_rows_takes_under_300_mb() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT 1 / (length($1::text) IN (1, 1023))::int");
    // Short rows throughout would take a debug build over a minute.
    sandbox.write("q.csv", "7\n".repeat(2 << 20) + &("7".repeat(1023) + "\n").repeat(60 << 10));
    let mut run = sandbox.start("compare 18 --queries q.sql --rounds 1");
    let (status, mut peak) = (format!("/proc/{}/status", run.id()), 0);
    while run.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let kilobytes = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        peak = kilobytes.map_or(peak, |number| number.parse::<u64>().unwrap() * 1024);
        if peak > 300_000_000 {
            run.kill().unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let mut stderr = String::new();
    run.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    assert!(run.wait().unwrap().success() && (64 << 20..300_000_000).contains(&peak), "{peak}: {stderr}");
}
