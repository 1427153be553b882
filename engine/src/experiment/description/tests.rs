use super::*;
use crate::experiment::{Experiment, Files};
use std::time::Duration;

fn sized(text: impl AsRef<[u8]>, size: Option<&str>) -> anyhow::Result<Experiment> {
    Description::parse("x.toml", text.as_ref(), size)?.resolve(Files::default(), false, false)
}

fn titles(text: &str) -> Vec<String> {
    let experiment = sized(format!("sides = 17\n{text}"), None).unwrap();
    experiment.cases().map(|case| experiment.title(case)).collect()
}

const STUDY: &str = r#"# a study
sides = [17, "17", { build = "18", settings = { auto_explain.log_analyze = true, port = 1 } }]
clients = [1, 8]
setup = "setup.sql"
[settings]
shared_buffers = "25%"
[method]
time = ["1s", 3]
[[workloads]]
file = "a.sql"
[[workloads]]
job = "a.sql"
cold = true
sweep = { work_mem = ["1MB", "1%"] }
[files]
a.sql = '''
SELECT 'a
b';
'''
"setup.sql" = "CREATE TABLE t ()"
[size.full]
clients = [100, 800]
method.rounds = 3
"#;

#[test]
fn a_file_holds_several_kinds_of_workload_each_with_its_points() {
    let experiment = sized(STUDY, None).unwrap();
    let names = Vec::from_iter(experiment.sides.iter().map(|side| side.name.as_str()));
    assert_eq!(names, ["17", "17 (2)", "18 auto_explain.log_analyze=true"]);
    let cases = Vec::from_iter(experiment.cases().map(|case| (experiment.title(case), case.point.time)));
    let seconds = |seconds| Some(Duration::from_secs(seconds));
    let expected = [
        ("a.sql, 1 client", seconds(1)),
        ("a.sql, 8 clients", seconds(3)),
        ("a.sql (2), work_mem=1MB", None),
        ("a.sql (2), work_mem=1%", None),
    ];
    assert_eq!(cases, expected.map(|(title, time)| (title.to_owned(), time)));

    let at_last = Experiment { memory_bytes: 4 << 30, ..experiment.at(&experiment.workloads[1].points[1]) };
    let settings = at_last.settings_of(&at_last.sides[0]);
    assert_eq!([&settings.values["shared_buffers"], &settings.values["work_mem"]], ["1024MB", "41943kB"]);
    assert_eq!(settings.at("shared_buffers"), "x.toml:6: ");
    assert_eq!(settings.at("work_mem"), "x.toml:14: ");
}

#[test]
fn a_size_replaces_only_its_own_keys() {
    let full = sized(STUDY, Some("FULL")).unwrap();
    assert_eq!((full.most_connections(), full.method.rounds), (800, Some(3)));
    assert_eq!(full.workloads[0].points[1].time, Some(Duration::from_secs(3)));
    assert!(sized(STUDY, Some("huge")).unwrap_err().to_string().contains("it has full"));
}

#[test]
fn the_printed_file_reads_back_as_itself() {
    let printed = sized(STUDY, None).unwrap().file.unwrap();
    assert_eq!(sized(&printed, None).unwrap().file.unwrap(), printed);
    let pinned = pinned(&printed, &["17.1".into(), "17.10".into(), "18.6".into()], u64::MAX).unwrap();
    assert_eq!(sized(&pinned, None).unwrap().sides[1].build.to_string(), "17.10");
    assert_eq!(Description::parse("x", pinned.as_bytes(), None).unwrap().seed(), Some(u64::MAX));
}

#[test]
fn however_a_file_is_saved_it_says_the_same() {
    let utf_16 = [0xfeff].into_iter().chain(STUDY.encode_utf16()).flat_map(u16::to_le_bytes);
    for variant in [
        STUDY.replace('\n', "\r\n").into_bytes(),
        STUDY.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{}", STUDY.trim_end()).into_bytes(),
        format!("# Тест 测试\n\n{STUDY}").into_bytes(),
        [&b"# \xd2\xe5\xf1\xf2\n"[..], STUDY.as_bytes()].concat(),
        utf_16.collect(),
    ] {
        assert_eq!(sized(variant, None).unwrap().file, sized(STUDY, None).unwrap().file);
    }
    assert!(
        sized(b"\ntitle = 'caf\xe9'", None)
            .unwrap_err()
            .to_string()
            .contains("x.toml:2: this line is not UTF-8")
    );
}

#[test]
fn sweeps_multiply_and_lists_of_clients_pair() {
    assert_eq!(
        titles("scale = [1, 2]\n[sweep]\nJIT = ['on', 'off', 'on']"),
        ["1, jit=on", "1, jit=off", "2, jit=on", "2, jit=off"]
            .map(|end| format!("select-only, 1 client, scale {end}"))
    );
    assert_eq!(
        titles("clients = 4\nthreads = [1, 9]"),
        ["select-only, 4 clients, 1 thread", "select-only, 4 clients, 4 threads"]
    );
    assert_eq!(
        titles("[[workloads]]\nbuiltin = ['select@9', 'tpcb']"),
        ["select-only@9 + tpcb-like@1, 1 client"]
    );
}

#[test]
fn mistakes_get_their_line_and_cure() {
    let many = format!("[sweep]\na = {0:?}\nb = {0:?}\nc = {0:?}", Vec::from_iter(0..1000));
    for (text, expected) in [
        ("cleints = 4", "x.toml:2: `cleints` is not known here\nhint: did you mean `clients`?"),
        ("No_Settle = true", "did you mean `no-settle`?"),
        ("budget = '5s'", "budget belongs in [method]"),
        ("[[workload]]", "did you mean `workloads`?"),
        (
            "[size.full.method]\nrunds = 1",
            "x.toml:3: `runds` is not known here\nhint: did you mean `rounds`?",
        ),
        ("allow-shell = true", "pass --allow-shell"),
        ("[method]\nmargin = 2", "x.toml:3: give a percentage"),
        ("clients = [\n1,\n0]", "x.toml:4: give a whole number"),
        ("clients = []", "the list is empty"),
        ("clients = [1, 2]\nthreads = [1, 2, 3]", "taken in pairs"),
        ("[size.full]\nsides = [17.10]", "x.toml:3: put the version in quotes"),
        ("[[workloads]]\njob-command = 'ls'", "x.toml:3: this line would run a program"),
        ("[[workloads]]\nfile = 'none.sql'", "x.toml:2: cannot read none.sql"),
        ("[[workloads]]\nname = 'a'", "x.toml:2: a workload is either"),
        ("[workloads]\nbuiltin = 'select'", "starts with [[workloads]]"),
        ("[[workloads]]\nbuiltin = ['select', 'tpcb']", "give each an @weight"),
        ("[[workloads]]\njob = 'a'\nclients = 8\n[files]\na = 'SELECT 1'", "are for scripts"),
        ("[settings]\nscale = 5", "x.toml:3: scale is no setting of the server"),
        ("scale = 1\nsweep.scale = 2", "both by itself and as a sweep"),
        ("sweep.log_destination = ['stderr', 'syslog']", "cannot be swept"),
        ("cold = true", "are for jobs"),
        ("[sweep]\nport = [1, 2]", "port cannot be swept"),
        ("[settings]\nwork_mem = '200%'", "x.toml:3: work_mem cannot be 200%"),
        ("settings = 'password=secret'", "x.toml:2: "),
        ("title = “x”", "curly quotes"),
        (&many, "at most 1000 cases"),
    ] {
        let error = format!("{:#}", sized(format!("sides = 17\n{text}"), None).unwrap_err());
        assert!(error.contains(expected) && !error.contains("secret"), "{expected}: {error}");
    }
    assert!(sized(format!("title = {}", "[".repeat(100_000)), None).is_err());
}
