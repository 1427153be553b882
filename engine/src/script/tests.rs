//! Whole scripts, through the public interface.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn load(text: &str) -> Script {
    Script::parse("s.sql", text, &mut Names::new()).unwrap()
}

fn error(text: &str) -> String {
    Script::parse("s.sql", text, &mut Names::new()).unwrap_err().to_string()
}

/// The first action of `text`, and variables in which `x` holds the given text.
fn action_with_x(text: &str, x: &str) -> (Action, Names, Variables) {
    let mut names = Names::new();
    let mut script = Script::parse("s.sql", text, &mut names).unwrap();
    let mut variables = Variables::new(&names);
    variables.set_text(names.intern("x"), x.as_bytes());
    (script.commands.remove(0).action, names, variables)
}

#[test]
fn commands_know_their_line_and_their_first_line() {
    let script = load("-- note\n\n\\SET x\\\n  1 + \\\n 2\nSELECT\n  1; SELECT 2 \\gset\n  \\endpipeline\n");
    let places: Vec<_> =
        script.commands.iter().map(|command| (command.line, command.first_line.as_str())).collect();
    assert_eq!(places, [(3, "\\SET x\\"), (6, "SELECT"), (7, "SELECT 2"), (8, "\\endpipeline")]);
    assert_eq!(load(&"é".repeat(100)).commands[0].first_line, "é".repeat(63));
}

#[test]
fn line_endings_make_no_difference() {
    for text in ["\\set x 1 + \\\n 2\nSELECT\n :x\n", "SELECT 1;\n\\sleep 1 \\\n"] {
        let crlf = text.replace('\n', "\r\n");
        for variant in [text.trim_end(), &crlf, crlf.trim_end(), &text.replace('\n', "\r")] {
            assert_eq!(format!("{:?}", load(variant)), format!("{:?}", load(text)));
        }
    }
}

#[test]
fn branches_point_at_the_next_branch_and_at_the_end() {
    let script = load("\\if 1\n\\if 2\n\\endif\n\\elif 3\na \\gset\n\\elif 4\n\\else\nb;\n\\endif");
    let links: Vec<_> = script
        .commands
        .iter()
        .map(|command| match command.action {
            Action::If { otherwise, .. } => format!("if {otherwise}"),
            Action::Elif { otherwise, end, .. } => format!("elif {otherwise} {end}"),
            Action::Else { end } => format!("else {end}"),
            _ => "-".to_owned(),
        })
        .collect();
    assert_eq!(links.join(", "), "if 3, if 2, -, elif 5 8, -, elif 6 8, else 8, -, -");
}

#[test]
fn a_capture_belongs_to_the_sql_before_it() {
    for (text, prefix, all) in [("a \\gset", "", false), ("a; -- note\n\\aset p_", "p_", true)] {
        let script = load(text);
        let [Command { action: Action::Sql(sql), .. }] = script.commands.as_slice() else {
            panic!("{script:?}")
        };
        assert_eq!(sql.capture(), Some(&Capture { prefix: prefix.to_owned(), all }));
    }
}

#[test]
fn a_sleep_is_a_whole_number_of_its_unit() {
    let duration = |text, x| match action_with_x(text, x) {
        (Action::Sleep(sleep), names, variables) => {
            sleep.duration(&names, &variables).map_err(|error| error.to_string())
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(duration("\\sleep 2", ""), Ok(Duration::from_secs(2)));
    assert_eq!(duration("\\sleep 10MS", ""), Ok(Duration::from_millis(10)));
    assert_eq!(duration("\\sleep -3 s", ""), Ok(Duration::ZERO));
    assert_eq!(duration("\\sleep :x us", "7.9"), Ok(Duration::from_micros(7)));
    assert_eq!(duration("\\sleep :y", "").unwrap_err(), r#"undefined variable "y""#);
    assert_eq!(
        duration("\\sleep :x", "soon").unwrap_err(),
        r#"variable "x" holds "soon", which is not a time to sleep"#
    );
    assert_eq!(
        duration("\\sleep :x", "99999999999999999999").unwrap_err(),
        "the time to sleep is over the limit of 2147 s"
    );
}

#[test]
fn a_shell_command_replaces_whole_words() {
    let built = |text, x: &str| match action_with_x(text, x) {
        (Action::Shell(shell), names, variables) => (
            shell.target().map(|slot| names.name(slot).to_owned()),
            shell.command_line(&names, &variables).map_err(|error| error.to_string()),
        ),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        built("\\setshell y echo  :x ::x\\\na:x", "1"),
        (Some("y".to_owned()), Ok(b"echo 1 :x a:x".to_vec()))
    );
    assert_eq!(built("\\shell echo :y", ""), (None, Err(r#"undefined variable "y""#.to_owned())));
    assert!(built("\\shell :x", &"a".repeat(254)).1.is_ok());
    assert_eq!(
        built("\\shell :x", &"a".repeat(255)).1.unwrap_err(),
        "the shell command is over the limit of 254 bytes"
    );
}

#[test]
fn an_error_shows_its_line_a_caret_and_a_cure() {
    assert_eq!(
        error("SELECT 1;\r\n\\set é 1 + \\\r\n\t:é * randon(1, 2)\r\n"),
        "s.sql:3: unknown function \"randon\"\n  \t:é * randon(1, 2)\n  \t     ^\nhint: did you mean random?"
    );
    assert_eq!(error("a;\n \\if 1\nb;"), "s.sql:2: \\if without a matching \\endif\n   \\if 1\n   ^");
}

#[test]
fn malformed_scripts_are_refused_by_line() {
    for (text, first_line) in [
        ("-- nothing\n", "1: the script has no commands"),
        ("\\", "1: missing command after the backslash"),
        ("\\set", "1: missing variable name"),
        ("\\set 1x 1", "1: invalid variable name \"1x\""),
        ("\\setshell x", "1: missing shell command"),
        ("\\sleep 1.5", "1: the time to sleep must be an integer, not \"1.5\""),
        ("\\sleep 1ms s", "1: the time to sleep must be an integer, not \"1ms\""),
        ("\\sleep 1 min", "1: unknown time unit \"min\""),
        ("\\sleep 2148", "1: the time to sleep is over the limit of 2147 s"),
        ("a \\gset p q", "1: unexpected argument \"q\""),
        ("a \\gset\n\\aset", "2: \\aset must directly follow an SQL command"),
        ("\\elif 1", "1: \\elif without a matching \\if"),
        ("\\endif", "1: \\endif without a matching \\if"),
        ("\\if 1\n\\else\n\\else", "3: \\else after \\else"),
    ] {
        assert_eq!(error(text).lines().next().unwrap(), format!("s.sql:{first_line}"));
    }
}

#[test]
fn common_slips_get_their_own_hints() {
    for (text, hint) in [
        ("\\set x random(1, 2);", "takes no closing ;"),
        ("a \\gset;", "takes no closing ;"),
        ("\\sleep 1 ms;", "takes no closing ;"),
        ("\\set x 1 -- the first", "has no comments"),
        ("\\set x 1 /* one */", "has no comments"),
        ("\\else -- otherwise", "has no comments"),
        ("\\set x sqr(1); -- root", "did you mean sqrt?"),
        ("\\slepe 1", "did you mean \\sleep?"),
        ("\\timing on", "\\timing belongs to psql"),
        ("\\c bench", "\\c belongs to psql"),
        ("\\setrandom x 1 9", "random(LOW, HIGH)"),
        ("\\set x 'a'", "no strings"),
        ("\\set x = 1", "takes no ="),
        ("S\0E\0L\0", "UTF-16"),
    ] {
        let error = error(text);
        assert!(error.split_once("\nhint: ").is_some_and(|(_, given)| given.contains(hint)), "{error}");
    }
}

#[test]
fn limits_are_reached_but_not_passed() {
    let largest = "a".repeat(MAX_SCRIPT_BYTES);
    assert_eq!(load(&largest).commands.len(), 1);
    assert!(error(&(largest + ";")).starts_with("s.sql:1: the script is over the limit of 4 MiB"));

    let crowded = error(&";\n".repeat(MAX_COMMANDS + 1));
    assert!(crowded.starts_with("s.sql:100001: the script has more than 100000 commands"));

    let nested = |depth| "\\if 1\n".repeat(depth) + &"\\endif\n".repeat(depth);
    assert_eq!(load(&nested(MAX_IF_DEPTH)).commands.len(), 400);
    assert!(
        error(&nested(MAX_IF_DEPTH + 1)).starts_with("s.sql:201: \\if is nested more than 200 levels deep")
    );

    let check = |count| load(&format!("a;\nb{}", " :x".repeat(count))).check_parameter_count();
    assert_eq!(check(MAX_PARAMETERS), Ok(()));
    let refusal = check(MAX_PARAMETERS + 1).unwrap_err().to_string();
    assert!(refusal.starts_with("s.sql:2: the statement has 256 parameters, and the limit is 255"));
}

/// Loads `text` and, if that works, runs every command once.
fn exercise(text: &str) {
    let mut names = Names::new();
    let script = match Script::parse("s", text, &mut names) {
        Ok(script) => script,
        Err(error) => return assert!(error.to_string().starts_with("s:")),
    };
    let mut variables = Variables::new(&names);
    variables.set_text(names.intern("x"), b"3");
    let mut random = Random::seeded(1);
    for command in &script.commands {
        match &command.action {
            Action::Sql(sql) => sql.render(&variables, &mut Vec::new()),
            Action::Set(slot, expr) => {
                let mut scope = Scope {
                    names: &names,
                    variables: &mut variables,
                    random: &mut random,
                    debug: &mut |_| {},
                };
                if let Ok(value) = expr.evaluate(&mut scope) {
                    variables.set(*slot, value);
                }
            }
            Action::Sleep(sleep) => drop(sleep.duration(&names, &variables)),
            Action::Shell(shell) => drop(shell.command_line(&names, &variables)),
            _ => {}
        }
    }
}

fn one_of(choices: &'static str) -> impl Strategy<Value = String> + Clone {
    prop::sample::select(Vec::from_iter(choices.split('¦'))).prop_map(str::to_owned)
}

fn script_like_text() -> impl Strategy<Value = String> {
    let fragment = one_of(
        "\\set x ¦\\if ¦\\elif ¦\\else¦\\endif¦\\gset¦\\sleep ¦\\shell ¦\\¦\n¦\n¦\r¦ ¦\t¦;¦:¦:x¦:{?¦}¦'¦e'¦\"¦$¦$é$¦\
         --¦/*¦*/¦(¦)¦,¦1¦.¦e¦-¦<¦>¦é¦日¦ms¦case ¦when ¦end ¦is ¦not ¦least(¦create function ¦begin ",
    );
    let piece = prop_oneof![9 => fragment, 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

fn expression() -> impl Strategy<Value = String> {
    let atom =
        one_of("0¦1¦-1¦2¦64¦1.5¦1e308¦5e-324¦sqrt(-1)¦9223372036854775807¦-9223372036854775808¦null¦true¦:x");
    atom.prop_recursive(3, 12, 3, |inner| {
        let operator = one_of("+¦-¦*¦/¦%¦<<¦>>¦#¦>¦=¦and¦or");
        let function =
            one_of("abs¦int¦least¦pow¦hash¦permute¦random¦random_exponential¦random_gaussian¦random_zipfian");
        prop_oneof![
            (inner.clone(), operator, inner.clone())
                .prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
            (function, prop::collection::vec(inner, 1..4))
                .prop_map(|(name, arguments)| format!("{name}({})", arguments.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(5432),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics(text in script_like_text()) {
        exercise(&text);
    }

    #[test]
    fn no_arithmetic_panics(expression in expression()) {
        exercise(&format!("\\set x {expression}\nSELECT :x;\n\\sleep :x"));
    }
}
