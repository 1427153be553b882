//! Extensions from folders, commits and conda-forge.

use crate::sandbox::{BRIEFLY, Sandbox, number, require, shared_home};
use crate::source::shell;

const SPIN: &str = r#"#include "postgres.h"
#include "fmgr.h"
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(spin);
Datum spin(PG_FUNCTION_ARGS) {
    for (volatile int turn = 0; turn < 1000000; turn++) {}
    PG_RETURN_INT32(1);
}
"#;

/// Its second commit is twice as slow as its first.
pub fn write_extension(sandbox: &Sandbox, folder: &str) {
    std::fs::create_dir(sandbox.path(folder)).unwrap();
    sandbox.write(&format!("{folder}/spin.c"), SPIN);
    sandbox.write(
        &format!("{folder}/spin.control"),
        "default_version = '1'\nmodule_pathname = '$libdir/spin'\n",
    );
    sandbox.write(
        &format!("{folder}/spin--1.sql"),
        "CREATE FUNCTION spin() RETURNS int AS 'MODULE_PATHNAME' LANGUAGE C;",
    );
    let makefile = "MODULES = spin\nEXTENSION = spin\nDATA = spin--1.sql\nPG_CONFIG = pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n";
    sandbox.write(&format!("{folder}/Makefile"), makefile);
    shell(
        sandbox,
        &format!(
            "cd {folder}; git init -qb main; git add .; git commit -qm 1; sed -i s/1000000/2000000/ spin.c; git commit -qam 2"
        ),
    );
}

/// Those made from the sandbox's files, which would pile up among the shared ones.
pub fn remove_builds(sandbox: &Sandbox) {
    for build in sandbox.run("builds --json").json()["builds"].as_array().unwrap() {
        if build["source"].as_str().is_some_and(|source| source.contains(sandbox.path("").to_str().unwrap()))
        {
            sandbox.run(&format!("builds remove {}", build["id"])).expect_code(0);
        }
    }
}

#[test]
#[ignore = "slow"]
fn slow_two_commits_of_an_extension_meet_on_one_postgresql_which_stays_as_it_was() {
    let sandbox = Sandbox::new();
    write_extension(&sandbox, "spin");
    sandbox.write("setup.sql", "CREATE EXTENSION spin");
    sandbox.write("q.sql", "SELECT spin()");
    sandbox.run("builds install 18").expect_code(0);
    // Any test may add to what initdb made.
    let state = format!(
        "find -L {}/builds/18.* spin -name pgversus-initdb -prune -o -type f -printf '%p %T@ %s\\n' | sort",
        shared_home().display()
    );
    let before = shell(&sandbox, &state);

    let [old, new] = ["main~1", "main"].map(|commit| format!("'18 --extension=git:spin#{commit}'"));
    let report = sandbox.compare(&format!("{old} {new} {old} '18 --extension=spin' --setup setup.sql -f q.sql --rounds 6 --budget 10s --margin 25%"));
    let results = report["results"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| result["verdict"] == "slower")),
        [true, false, true],
        "{report}"
    );
    assert!(number(&results[0]["ratio"]) < 0.75);
    assert_eq!(shell(&sandbox, &state), before);
    sandbox.refuses("18 --setup setup.sql -f q.sql", &["spin"]);

    // What make generated before the last edit is stale.
    shell(
        &sandbox,
        "cd spin; sed -i s/^DATA/DATA_built/ Makefile; echo 'spin--1.sql: a.in ; cp $< $@' >> Makefile; mv spin--1.sql a.in; echo stale > spin--1.sql; touch -d yesterday spin--1.sql",
    );
    sandbox.compare(&format!("18 --extension spin --setup setup.sql -f q.sql {BRIEFLY}"));
    sandbox.write("spin/spin.c", "broken");
    sandbox.refuses("18 --extension spin -f q.sql", &["make failed", "spin.c:1"]);
    remove_builds(&sandbox);
}

#[test]
fn a_package_of_conda_forge_is_added_to_a_build() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE EXTENSION vector");
    sandbox.write("q.sql", require("'[0,0]'::vector <-> '[3,4]' = 5"));
    let report = sandbox.compare(&format!("18 --extension pgvector --setup setup.sql -f q.sql {BRIEFLY}"));
    assert!(report["sides"][0]["extensions"][0].as_str().unwrap().starts_with("pgvector 0."));
    sandbox.refuses("18 --extension no-such-extension", &["conda-forge has no such package"]);
}
