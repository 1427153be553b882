//! The driver against a real pgbench: with one seed, both must leave the same rows, and refuse the same scripts.

use crate::fixture::{Rivals, with_server};
use crate::sandbox::Done;
use pgversus::script::{Action, Names, Random, Scope, Script, Value, Variables};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SEED: u64 = 5432;

fn script(name: &str) -> String {
    shlex::try_quote(&format!("{}/tests/scripts/{name}.sql", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
        .into_owned()
}

/// On both of our event loops. With several clients, the order of the rows is chance.
#[track_caller]
fn assert_same_rows(rivals: &Rivals, flags: &str) {
    let flags = format!("-n -t 40 -D given=07 --random-seed {SEED} {flags}");
    let order = if flags.contains(" -c ") { "entry" } else { "at" };
    let rows_after = |run: &dyn Fn() -> Done| {
        rivals.column("DROP TABLE IF EXISTS log; CREATE TABLE log (entry text, at serial)");
        let counts = run().expect_code(0).stdout;
        let counts = counts
            .lines()
            .filter(|line| line.contains("number of") && !line.contains("tps"))
            .map(str::to_owned);
        (rivals.column(&format!("SELECT entry FROM log ORDER BY {order}")), Vec::from_iter(counts))
    };
    let theirs = rows_after(&|| rivals.pgbench(&flags));
    assert!(!theirs.0.is_empty());
    let ours = || rivals.our_command(&format!("--allow-shell {flags}"));
    assert_eq!(rows_after(&|| ours().output().unwrap().into()), theirs, "{flags}");
    assert_eq!(
        rows_after(&|| ours().env("PGVERSUS_EPOLL", "1").output().unwrap().into()),
        theirs,
        "epoll: {flags}"
    );
}

#[test]
fn scripts_leave_the_same_rows_as_with_pgbench() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        let [functions, branches, pipeline, compound] =
            ["functions", "branches", "pipeline", "compound"].map(script);
        for protocol in ["simple", "extended", "prepared"] {
            assert_same_rows(&rivals, &format!("-M {protocol} -f {functions}@1 -f {branches}@3"));
            assert_same_rows(&rivals, &format!("-M {protocol} -f {functions} -c 5 -j 2 -s 3"));
        }
        for protocol in ["extended", "prepared"] {
            assert_same_rows(&rivals, &format!("-M {protocol} -f {pipeline}"));
        }
        assert_same_rows(&rivals, &format!("-f {compound}"));
        assert_same_rows(&rivals, &format!("-M prepared -C -R 2000 -f {functions} -f {branches}"));
        let larger_than_the_socket_buffer =
            format!("INSERT INTO log VALUES (md5('{}'))", "z".repeat(1 << 20));
        rivals.sandbox.write("large.sql", larger_than_the_socket_buffer);
        assert_same_rows(&rivals, "-f large.sql");
    });
}

#[test]
fn a_retry_draws_the_same_values_and_keeps_its_variables() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.sandbox.write(
            "retry.sql",
            "\\set tries :tries + 1\n\\set draw random(1, 1000)\nINSERT INTO log VALUES (:tries || ' ' || :draw);\nBEGIN;\n\
             \\if :tries % 7 > 1\nDO $$ BEGIN RAISE serialization_failure; END $$;\n\\endif\nCOMMIT;",
        );
        for protocol in ["simple", "prepared"] {
            assert_same_rows(
                &rivals,
                &format!("-M {protocol} -f retry.sql -D tries=0 --max-tries 3 --failures-detailed"),
            );
        }
    });
}

#[test]
fn what_pgbench_rejects_we_reject_with_its_line() {
    #[rustfmt::skip]
    let at_loading = [
        "", "-- nothing", "\\nonsense", "\\set", "\\set x", "\\set x 1 +", "\\set x (1", "\\set x 1 2", "\\set x 1 < 2 < 3", "\\set x 1;",
        "\\set x 'a'", "\\set x nope(1)", "\\set x abs()", "\\set x pi(1)", "\\set x random(1)", "\\set x hash(1, 2, 3)", "\\set x permute(1)",
        "\\set x 9223372036854775808", "\\set x 1e999", "\\set x CASE 1 WHEN 1 THEN 2 END", "\\set x 1 -- note", "\\if 1", "\\if\n\\endif",
        "\\else", "\\elif 1", "\\endif", "\\if 1\n\\else\n\\else\n\\endif", "\\if 1\n\\else\n\\elif 1\n\\endif", "\\if 1\n\\endif 1", "\\gset",
        "\\set x 1\n\\aset", "SELECT 1 \\gset a b", "SELECT 1 AS a \\gset\n\\gset", "\\sleep", "\\sleep 1 week", "\\sleep 1 s 2", "\\sleep soon",
        "\\shell", "\\setshell x", "\\startpipeline now",
    ];
    #[rustfmt::skip]
    let while_running = [
        "SELECT 1;\n\\set x 1 / 0", "\\set x :undefined", "\\set x 9223372036854775807 + 1", "\\set x 1 AND 1", "\\set x TRUE + 1",
        "\\set x int(1e30)", "\\set x random(2, 1)", "\\set x random_gaussian(1, 9, 1)", "\\set x random_zipfian(1, 9, 1)",
        "\\set x random_exponential(1, 9, 0)", "\\set x permute(1, 0)", "\\sleep :undefined", "SELECT 1 AS a WHERE false \\gset",
        "SELECT generate_series(1, 2) AS a \\gset", "SELECT 1 \\gset", "SELECT 'x' AS a \\gset\n\\set b :a", "\\startpipeline\nSELECT 1;",
        "\\startpipeline\n\\startpipeline", "\\startpipeline\nSELECT 1 AS a \\gset\n\\endpipeline", "\\endpipeline", "\\syncpipeline",
        "COPY (SELECT 1) TO STDOUT", "\\shell false", "\\setshell x echo word", "BEGIN", "SELECT nonsense", "SELECT 1 \\; SELECT 2",
    ];
    with_server(|server| {
        let rivals = Rivals::new(server);
        let too_many_parameters = format!("SELECT {}1", ":a, ".repeat(256));
        let loading = at_loading.into_iter().chain([too_many_parameters.as_str()]).map(|script| (script, 1));
        for (script, code) in loading.chain(while_running.map(|script| (script, 2))) {
            rivals.sandbox.write("bad.sql", format!("{script}\n"));
            let flags = "-n -t 1 -M extended -f bad.sql";
            let (theirs, ours) = (rivals.pgbench(flags), rivals.ours(&format!("--allow-shell {flags}")));
            assert_eq!(
                (theirs.code, ours.code),
                (Some(code), Some(code)),
                "{script}\n{}{}",
                theirs.stderr,
                ours.stderr
            );
            let line = ours
                .stderr
                .split("bad.sql:")
                .nth(1)
                .and_then(|rest| rest.split(':').next()?.parse::<usize>().ok());
            assert!(
                line.is_some_and(|line| line <= script.lines().count().max(1)),
                "{script}\n{}",
                ours.stderr
            );
        }
    });
}

/// Loose with parentheses and types, so that precedence and errors are tried too. It avoids what C
/// leaves undefined: a shift by a wild count, and abs of a boolean or of the smallest integer.
fn expression(random: &mut StdRng, depth: u32) -> String {
    let pick = |random: &mut StdRng, words: &str| {
        (*Vec::from_iter(words.split(';')).choose(random).unwrap()).to_owned()
    };
    let form = if depth == 0 { 0 } else { random.random_range(0..13) };
    let [a, b, c] = [(); 3].map(|()| if form == 0 { String::new() } else { expression(random, depth - 1) });
    match form {
        0 => pick(
            random,
            "0;1;2;3;7;10;255;1000003;4611686018427387904;0.5;2.5;1e3;.1;1e300;:scale;:default_seed;pi();random(1, 99);NULL;TRUE",
        ),
        1..=3 => format!("{a} {} {b}", pick(random, "+;-;*;/;%;+;-;*;&;|;#")),
        4 => format!("({a} {} {b})", pick(random, "+;-;*;/")),
        5 => format!("{} {a}", pick(random, "-;+;~")),
        6 => format!("({a} {} {})", pick(random, "<<;>>"), random.random_range(0..64)),
        7 => format!("{}({a})", pick(random, "int;double;sqrt;ln;exp;hash;hash_fnv1a")),
        8 => format!("{}({a}, {b})", pick(random, "least;greatest;pow;mod;hash_murmur2;permute")),
        9 => format!("abs(({a}) / 2)"),
        10 => format!(
            "{}(1, 1000, {})",
            pick(random, "random_gaussian;random_zipfian;random_exponential"),
            pick(random, "2;2.5;10")
        ),
        _ => {
            let test = format!("{a} {} {b}", pick(random, "<;<=;=;<>;!=;>=;>"));
            let joined = pick(
                random,
                ";IS TRUE;IS NOT NULL;ISNULL;IS NOT FALSE;AND NOT 1 > 2;OR NULL;AND random(0, 1) = 1",
            );
            format!("CASE WHEN {test} {joined} THEN {c} {} END", pick(random, ";ELSE 5;WHEN 0.5 THEN -1"))
        }
    }
}

#[test]
fn generated_expressions_agree_with_pgbench() {
    // One failure would end a script, so those that we cannot evaluate are tried one by one.
    let (mut sound, mut unsound) = (String::new(), Vec::new());
    let (mut generator, mut base) = (StdRng::seed_from_u64(3), Random::seeded(SEED));
    let (mut stream, default_seed) = (Random::seeded(base.next_u64()), base.next_u64());
    for _ in 0..3000 {
        let (line, mut names) = (format!("\\set x debug({})\n", expression(&mut generator, 3)), Names::new());
        let (mut variables, mut random) = (Variables::new(&names), stream.clone());
        variables.set(Names::SCALE, Value::Int(1));
        variables.set(Names::DEFAULT_SEED, Value::Int(default_seed as i64));
        let is_sound = Script::parse("", &line, &mut names).is_ok_and(|script| {
            let mut scope = Scope { names: &names, variables: &mut variables, random: &mut random, debug: &mut |_| {} };
            matches!(&script.commands[0].action, Action::Set(_, expression) if expression.evaluate(&mut scope).is_ok())
        });
        if is_sound {
            stream = random;
            sound += &line;
        } else {
            unsound.push(line);
        }
    }
    assert!(sound.lines().count() > 1500 && unsound.len() > 150);
    with_server(|server| {
        let rivals = Rivals::new(server);
        for script in [&sound].into_iter().chain(&unsound[..150]) {
            rivals.sandbox.write("generated.sql", script);
            let flags = format!("-n -t 1 -f generated.sql --random-seed {SEED}");
            let [theirs, ours] = [rivals.pgbench(&flags), rivals.ours(&flags)];
            let values = |done: &Done| {
                Vec::from_iter(
                    done.stderr.lines().filter(|line| line.starts_with("debug(")).map(str::to_owned),
                )
            };
            for ((theirs, ours), line) in values(&theirs).iter().zip(values(&ours)).zip(script.lines()) {
                assert_eq!(*theirs, ours, "{line}");
            }
            assert_eq!(
                (theirs.code, values(&theirs).len()),
                (ours.code, values(&ours).len()),
                "{}",
                script.lines().next().unwrap()
            );
        }
    });
}
