//! Patches, work trees and layouts. The source is the stand-in of `source`, but for the ignored test.

use crate::debian;
use crate::sandbox::{BRIEFLY, Sandbox, finding, number};
use crate::source::{shell, take_steps, write_stand_in};

/// What the file `mark` held in each source that was built.
fn marks(sandbox: &Sandbox) -> Vec<String> {
    take_steps(sandbox).into_iter().filter_map(|step| Some(step.split_once(' ')?.0.to_owned())).collect()
}

#[test]
fn a_diff_or_a_mailed_series_is_applied_however_it_was_saved() {
    let sandbox = Sandbox::without_builds();
    write_stand_in(&sandbox, "repo");
    shell(
        &sandbox,
        "git init -q; cd repo; git init -qb main; git add .; git commit -qm 1; git checkout -qb topic
         echo second > mark; git diff > ../one.diff; git commit -qam 2; echo third > mark; git commit -qam 3
         git format-patch --stdout --cover-letter main > ../series.mbox; git checkout -q main
         git format-patch --stdout --attach main..topic~1 > ../attached.eml; sed 's/$/\\r/' ../one.diff > ../windows.diff",
    );
    let built = |side: &str| {
        sandbox.run(&format!("builds install 'git:repo#main {side}'")).expect_code(0);
        marks(&sandbox)
    };
    assert_eq!(
        [built("--patch=one.diff"), built("--patch=series.mbox"), built("--patch=attached.eml")],
        [["second"], ["third"], ["second"]]
    );
    assert_eq!(built("--patch=windows.diff"), [""; 0]);
    sandbox.refuses("git:repo#topic 'git:repo#topic --patch=one.diff'", &["one.diff does not apply", "mark"]);
    assert_eq!(marks(&sandbox), [""; 0]);
    shell(
        &sandbox,
        "cd repo; git checkout -q topic; git mv mark gone; git commit -qm 4; git format-patch --stdout main > ../renames.mbox
         (cat ../one.diff; diff -c configure gone || true) > ../mixed.diff; sed 's/patch\"$/patch.gz\"/' ../attached.eml > ../packed.eml",
    );
    assert_eq!(built("--patch=renames.mbox"), [""]);
    sandbox.refuses("'git:repo#main --patch=mixed.diff'", &["a context diff"]);
    sandbox.refuses("'git:repo#main --patch=packed.eml'", &["a compressed attachment"]);
    sandbox.refuses("'18 --patch=one.diff'", &["for builds from source"]);
    sandbox.refuses("18 git:repo --layouts 8", &["all must be built from source"]);
}

#[test]
fn a_work_tree_is_built_as_it_stands_against_its_merge_base_and_summed_up_for_a_mail() {
    let sandbox = Sandbox::without_builds();
    write_stand_in(&sandbox, "repo");
    shell(
        &sandbox,
        "cd repo; sed -i 's/$(cat mark)/$(cat mark contrib\\/new | tr -d \"\\\\n\")/' configure; git init -qb master; git add .; git commit -qm 1",
    );
    sandbox.refuses("git:repo --merge-base", &["no commit, change or patch beyond its merge base"]);
    shell(
        &sandbox,
        "cd repo; git checkout -qb topic; echo a > a; git add a; git commit -qm 2
         git checkout -q master; echo later > mark; git commit -qam 3; git checkout -q topic
         echo edited > mark; echo +new > contrib/new; touch configure",
    );
    let state = || shell(&sandbox, "find repo -type f -printf '%p %T@ %s\\n' | sort");
    let (before, line) = (
        state(),
        format!("compare 'git:repo --name={}' --merge-base -s 1 {BRIEFLY} --text", "long".repeat(25)),
    );
    let text = sandbox.run(&line).expect_code(0).stdout;
    assert_eq!((marks(&sandbox), state()), (vec!["first".into(), "edited+new".into()], before));
    let base = shell(&sandbox, "cd repo; git rev-parse master~1");
    assert!(text.contains(&format!("[1] {base:.10} (")) && text.contains("uncommitted"), "{text}");
    assert!(text.is_ascii() && text.lines().all(|line| line.len() <= 72), "{text}");
    sandbox.run(&line).expect_code(0);
    assert_eq!(marks(&sandbox), [""; 0]);

    // There, the default branch is the topic.
    let remote = format!("compare git:file://{} --merge-base --dry-run", sandbox.path("repo").display());
    assert!(sandbox.run(&remote).expect_code(0).stderr.contains(&format!("The baseline is {base:.10}")));
    shell(&sandbox, "cd home/builds/source; mkdir failed; touch failed/pgversus-unfinished");
    sandbox.run("builds remove --all").expect_code(0);
    assert_eq!(shell(&sandbox, "ls home/builds/source"), "");
}

#[test]
#[ignore = "compiles PostgreSQL three times"]
fn over_layouts_an_unused_function_is_no_difference_and_a_tenth_more_work_is() {
    let sandbox = Sandbox::without_builds();
    let file = "src/backend/executor/execMain.c";
    shell(
        &sandbox,
        &format!(
            r"mkdir pg; cd pg; tar xf {} --strip-components=1; git init -qb master; git add -f .; git commit -qm release
             echo 'int unused(int n); int unused(int n) {{ while (n % 7) n = n * 3 + 1; return n; }}' >> {file}
             git diff > ../unused.diff; git checkout -q .
             sed -i 's/^\testate = CreateExecutorState();/\t{{ uint64 x = eflags; for (int i = 0; i < 2200; i++) {{ x = x * x + 1; __asm__ volatile(\x22\x22 : \x22+r\x22(x)); }} }}\n&/' {file}",
            debian::source("postgresql-15").display()
        ),
    );
    let report = sandbox.compare(
        "git:pg#master 'git:pg#master --patch=unused.diff' pg --layouts 16 --budget 2m --precision 0",
    );
    eprintln!("{}", sandbox.run("report").stdout);
    let [unused, busy] = [0, 1].map(|side| &report["results"][side]);
    assert!(
        number(&unused["low"]) < 1.0 && number(&unused["high"]) > 1.0 && unused["layouts"] == 16,
        "{unused}"
    );
    assert_eq!((busy["verdict"].as_str(), finding(&report, "may-be-layout")), (Some("slower"), None));
}
