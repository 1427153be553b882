//! A shop's database and its 50 queries, for the tests and benchmarks of an upgrade check.

use std::path::Path;
use std::{fs, io};

/// Writes `schema.sql`, for `size` thousand orders, and the queries that `is_wanted` into `queries`.
pub fn write(folder: &Path, size: u32, is_wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    fs::write(folder.join("schema.sql"), format!("\\set size {size}\n{}", include_str!("schema.sql")))?;
    let folder = folder.join("queries");
    fs::create_dir_all(&folder)?;
    let all = include_str!("queries.txt").lines().filter_map(|line| line.split_once(": "));
    for (name, sql) in all.filter(|(name, _)| is_wanted(name)) {
        fs::write(folder.join(format!("{name}.sql")), format!("{sql};\n"))?;
        if sql.contains("$1") {
            let ids = (1..=200).map(|number| format!("{}\n", number * 613 % 1000 + 1));
            fs::write(folder.join(format!("{name}.csv")), "id\n".to_owned() + &String::from_iter(ids))?;
        }
    }
    Ok(())
}
