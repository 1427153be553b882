//! The manual's examples, and what an installation prints for shells and `man`.

use crate::sandbox::Sandbox;
use crate::source::{shell, write_stand_in};
use std::fs;
use std::path::Path;

/// In an example, and what takes its place to make it quick. The stand-in for PostgreSQL's source cannot be linked.
const SHORTER: [(&str, &str); 8] = [
    (" --budget 10m", " --budget 1s"),
    (" --layouts 16", ""),
    (" --precision 0.5%", " --rounds 2"),
    (" --profile", ""),
    (" -s 100", " -s 1"),
    (" -c 1,8,64", " -c 2"),
    (" --slurm", " --dry-run --slurm"),
    ("run analyze-prefetch", "run analyze-prefetch --dry-run"),
];

/// Each page's name, and the arguments of its examples.
fn examples() -> Vec<(String, Vec<String>)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(top.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([top.join("README.md")]);
    let of_page = |path: std::path::PathBuf| {
        let text = fs::read_to_string(&path).unwrap().replace("\\\n", "");
        let lines = text.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
        let arguments = |line: &str| {
            Some(
                line.strip_prefix("pgversus ")?
                    .split("  #")
                    .next()?
                    .split(" > ")
                    .next()?
                    .split(" | ")
                    .next()?
                    .trim()
                    .to_owned(),
            )
        };
        (path.file_stem().unwrap().to_string_lossy().into_owned(), lines.filter_map(arguments).collect())
    };
    pages.filter(|path| path.extension().is_some_and(|ending| ending == "md")).map(of_page).collect()
}

#[test]
fn every_example_has_commands_flags_and_values_that_exist() {
    let (sandbox, all) =
        (Sandbox::without_builds(), Vec::from_iter(examples().into_iter().flat_map(|(_, lines)| lines)));
    assert!(all.len() > 60);
    for line in all {
        // Arguments are read from the left, so a mistake comes before the help.
        assert_eq!(sandbox.run(&format!("{line} --help")).code, Some(0), "{line}");
    }
    sandbox.run("compare 17 --budgte 5s --help").expect_code(2);
}

#[test]
fn the_examples_of_the_first_screen_the_upgrade_and_the_cure_run() {
    run_examples(&["README", "upgrade", "cures"]);
}

#[test]
#[ignore = "slow"]
fn slow_the_examples_of_the_other_jobs_run() {
    run_examples(&["patches", "extensions", "tuning", "ci", "long-runs"]);
}

/// Of pages whose examples need nothing but this machine.
fn run_examples(names: &[&str]) {
    let sandbox = Sandbox::new();
    write_stand_in(&sandbox, "postgres");
    crate::extensions::write_extension(&sandbox, "myext");
    shell(
        &sandbox,
        "mkdir queries; echo 'SELECT count(*) FROM t' | tee query.sql > queries/q.sql; echo 'SELECT spin()' > spin.sql
         echo 'CREATE TABLE t AS SELECT 1' > schema.sql; echo 'CREATE EXTENSION spin' > create.sql; echo 'work_mem = 8MB' | tee mine.conf > postgresql.conf
         mkdir fixed; echo 'SELECT count(1) FROM t' > fixed/q.sql; echo 'CREATE INDEX ON t ((1))' > index.sql
         printf 'sides = [18, 18]\\nscale = 1\\n' > study.toml
         cd postgres; mkdir -p src/backend; git init -qb master; git add .; git commit -qm 1
         echo patched > mark; git diff > ../v3.patch",
    );
    // The server's files are those of a crash, which is as good as a backup.
    sandbox.write("copy.sh", "pg_dump -Fc -f app.dump; psql -c CHECKPOINT; rm -rf backup; cp -r $(psql -Atc 'SHOW data_directory') backup");
    sandbox
        .compare("'14 autovacuum=off' --setup schema.sql --job-command 'sh -e copy.sh' --fresh --rounds 1");
    sandbox.write(
        "postgresql.log",
        "2026-12-29 04:02:09.482 UTC [7] LOG:  statement: SELECT * FROM t LIMIT 1\n",
    );
    let pages = Vec::from_iter(examples().into_iter().filter(|(page, _)| names.contains(&page.as_str())));
    assert_eq!(pages.len(), names.len());
    for (page, example) in pages.iter().flat_map(|(page, lines)| lines.iter().map(move |line| (page, line))) {
        let line =
            SHORTER.iter().fold(example.replace("../", ""), |line, (long, short)| line.replace(long, short));
        let has_data = ["--restore", "--setup", "-s 1"].iter().any(|flag| line.contains(flag));
        let brevity = match line.split(' ').next().unwrap() {
            "compare" | "run" if line.contains("--queries") && !line.contains("--mix") => {
                "--rounds 1".to_owned()
            }
            "compare" | "run" if !line.contains("--dry-run") => {
                format!("-T 0.1 --rounds 1 {}", if has_data { "" } else { "-s 1" })
            }
            "attribute" if has_data => "--rounds 1".to_owned(),
            "attribute" => "-s 1 --budget 1s --margin 50%".to_owned(),
            "doctor" => "--no-noise".to_owned(),
            _ => String::new(),
        };
        let done = sandbox.run(&format!("{line} {brevity}"));
        // One round is too few for a gate.
        let expected = if line.contains("--fail-if-slower") { 3 } else { 0 };
        assert_eq!(done.code, Some(expected), "{page}: {line}\n{}{}", done.stdout, done.stderr);
    }
    crate::extensions::remove_builds(&sandbox);
}

#[test]
fn completions_and_man_pages_know_every_command() {
    let sandbox = Sandbox::without_builds();
    sandbox.write("completions", sandbox.run("completions bash").expect_code(0).stdout);
    let offered = shell(
        &sandbox,
        "bash -c '. ./completions; COMP_WORDS=(pgversus compare --fail); COMP_CWORD=2; _pgversus pgversus --fail compare; echo $COMPREPLY'",
    );
    assert_eq!(offered.trim(), "--fail-if-slower");
    sandbox.run("man man1").expect_code(0);
    assert!(fs::read_to_string(sandbox.path("man1/pgversus-resume.1")).unwrap().contains(r"\-\-precision"));
    assert!(sandbox.run("man").stdout.contains(".TH pgversus 1"));
}
