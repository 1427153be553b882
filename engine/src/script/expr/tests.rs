//! Expressions, from text to value.

use super::*;
use crate::script::{Random, Variables};
use Value::{Bool, Double, Int, Null};

/// Evaluates as the only client of a run with seed 5432. Also returns what `debug()` saw.
fn run(text: &str) -> (Result<Value, String>, Vec<Value>) {
    let mut names = Names::new();
    let expr = match Expr::parse(text, 0, &mut names) {
        Ok(expr) => expr,
        Err(problem) => return (Err(problem.message), Vec::new()),
    };
    let mut variables = Variables::new(&names);
    variables.set(Names::DEFAULT_SEED, Int(5432));
    let mut seen = Vec::new();
    // Through a clone, so that the tests of depth cover cloning too.
    let result = expr.clone().evaluate(&mut Scope {
        names: &names,
        variables: &mut variables,
        random: &mut Random::seeded(Random::seeded(5432).next_u64()),
        debug: &mut |value| seen.push(value),
    });
    (result.map_err(|error| error.to_string()), seen)
}

fn assert_values(cases: &[(&str, Value)]) {
    for (text, value) in cases {
        assert_eq!(run(text).0, Ok(*value), "{text}");
    }
}

fn assert_errors(cases: &[(&str, &str)]) {
    for (text, message) in cases {
        assert_eq!(run(text).0, Err((*message).to_owned()), "{text}");
    }
}

fn on_a_two_mebibyte_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn operators_bind_as_in_pgbench() {
    assert_values(&[
        ("1 + 2 * 3", Int(7)),
        ("(1 + 2) * 3", Int(9)),
        ("10 - 3 - 2", Int(5)),
        ("1 | 2 & 0", Int(0)),
        ("1 << 2 + 1 # 1", Int(9)),
        ("~1 + 2", Int(-4)),
        ("~1 & 3", Int(2)),
        ("2 * ~1 + 2", Int(-8)),
        ("- -+2 + 1", Int(3)),
        ("3 = 1 | 2", Bool(true)),
        ("1 > 2 IS FALSE", Bool(true)),
        ("not null isnull", Bool(false)),
        ("NOT 1 >= 2 AND 1 != 2", Bool(true)),
        ("TRUE OR TRUE AND FALSE", Bool(true)),
        ("NOT (1 <= 1) OR 1 <> 1", Bool(false)),
    ]);
}

#[test]
fn numbers_keep_their_types_and_round_ties_to_even() {
    assert_values(&[
        ("1. + .5 + 1e1 + 25E-2", Double(11.75)),
        ("-9223372036854775808", Int(i64::MIN)),
        ("-7 / 2", Int(-3)),
        ("-7 % 2", Int(-1)),
        ("mod(-9223372036854775808, -1)", Int(0)),
        ("1 / 0.0", Double(f64::INFINITY)),
        ("sqrt(-1) <> sqrt(-1)", Bool(true)),
        ("9007199254740993 > 9007199254740992", Bool(true)),
        ("int(2.5) * 10 + INT(3.5)", Int(24)),
        ("-8 >> 1", Int(-4)),
        ("abs(-2)", Int(2)),
        ("abs(-2.0)", Double(2.0)),
        ("power(2, 3) + exp(0) + ln(1) + double(1)", Double(10.0)),
        ("pi()", Double(std::f64::consts::PI)),
        ("least(3, 1, 2)", Int(1)),
        ("greatest(3, 1.5)", Double(3.0)),
    ]);
}

#[test]
fn null_spreads_except_through_tests_and_skipped_operands() {
    assert_values(&[
        ("TRUE + NULL", Null),
        ("least(TRUE, NULL)", Null),
        ("NOT NULL", Null),
        ("NULL OR TRUE", Null),
        ("NULL AND 1 / 0", Null),
        ("TRUE AND NULL", Null),
        ("FALSE AND 5", Bool(false)),
        ("1 IS TRUE", Bool(false)),
        ("NULL IS NOT FALSE", Bool(true)),
        ("0 NOTNULL", Bool(true)),
        ("CASE WHEN NULL THEN 1 / 0 WHEN 0.5 THEN 2 ELSE 1 / 0 END", Int(2)),
        ("CASE WHEN 0 THEN 1 END", Null),
    ]);
}

#[test]
fn operands_go_left_to_right_except_around_greater_than() {
    assert_eq!(run("debug(1) < debug(2)").1, [Int(1), Int(2)]);
    assert_eq!(run("debug(1) >= debug(2) + debug(3)").1, [Int(2), Int(3), Int(1)]);
    assert_eq!(run("debug(NULL) + debug(2)").1, [Null, Int(2)]);
}

#[test]
fn the_random_functions_draw_what_pgbench_draws() {
    let (_, drawn) = run("debug(random(10, 19)) + debug(random_exponential(100, 199, 10.0)) \
        + debug(random_gaussian(1000, 1999, 10.0)) + debug(random_zipfian(1, 9, 1.3))");
    assert_eq!(drawn, [17, 104, 1498, 3].map(Int));
}

#[test]
fn an_omitted_seed_is_the_default_seed() {
    assert_values(&[
        ("hash(10)", Int(-5_817_877_081_768_721_676)),
        ("hash_murmur2(10, 5432)", Int(-5_817_877_081_768_721_676)),
        ("hash_fnv1a(10)", Int(-7_793_829_335_365_542_153)),
        ("permute(7, 1000) = permute(7, 1000, 5432)", Bool(true)),
    ]);
}

#[test]
fn evaluation_errors_say_what_was_wrong() {
    let overflow = "the result is out of range for a 64-bit integer";
    assert_errors(&[
        (":nope", r#"undefined variable "nope""#),
        ("1 / 0", "division by zero"),
        ("1 % 0.4", "division by zero"),
        ("9223372036854775807 + 1", overflow),
        ("-9223372036854775808 / -1", overflow),
        ("abs(-9223372036854775808)", overflow),
        ("int(1e19)", "expected a number that fits a 64-bit integer, found the double 1e+19"),
        ("5 or 0", "expected a boolean, found the int 5"),
        ("TRUE = TRUE", "expected a number, found the boolean true"),
        ("least(TRUE)", "expected a number, found the boolean true"),
        ("random(2, 1)", "the random range 2 to 1 is empty"),
        ("random(0, 9223372036854775807)", "the random range 0 to 9223372036854775807 is too large"),
        ("random_exponential(1, 2, 0)", "the parameter of random_exponential must be above 0, not 0"),
        ("random_gaussian(1, 2, sqrt(-1))", "the parameter of random_gaussian must be at least 2, not NaN"),
        ("random_zipfian(1, 2, 1)", "the parameter of random_zipfian must be from 1.001 to 1000, not 1"),
        ("permute(1, 0)", "the size given to permute must be above 0, not 0"),
    ]);
}

#[test]
fn syntax_errors_say_what_was_expected() {
    assert_errors(&[
        ("", "expected a value, found the end of the line"),
        ("1 2", r#"expected an operator or the end of the line, found "2""#),
        ("(1", "expected an operator or ), found the end of the line"),
        ("least(1,)", r#"expected a value, found ")""#),
        ("1 < 2 < 3", "comparisons cannot be chained"),
        ("1 IS 1", r#"expected NULL, TRUE or FALSE, found "1""#),
        ("CASE 1 WHEN 1 THEN 1 END", r#"expected WHEN, found "1""#),
        ("CASE WHEN 1 THEN END", r#"expected a value, found "END""#),
        ("scale", r#"unexpected word "scale""#),
        ("random(1)", "random takes 2 arguments, not 1"),
        ("least(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", "least takes 1 to 16 arguments, not 17"),
        ("1 - 9223372036854775808", r#""9223372036854775808" is out of range for a 64-bit integer"#),
        ("1e999", r#""1e999" is out of range for a double"#),
    ]);
}

#[test]
fn long_runs_of_operators_and_arms_need_no_stack() {
    on_a_two_mebibyte_stack(|| {
        let repeated = |text: &str| text.repeat(50_000);
        assert_values(&[
            (&format!("0{}", repeated("+1")), Int(50_000)),
            (&format!("true{}", repeated(" and true")), Bool(true)),
            (&format!("1{}", repeated(" notnull")), Bool(true)),
            (&format!("case {} else 2 end", repeated("when 0 then 1 ")), Int(2)),
        ]);
    });
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    on_a_two_mebibyte_stack(|| {
        for (open, close) in [
            ("(", ")"),
            ("-", ""),
            ("not ", ""),
            ("abs(", ") + 1 > 1"),
            ("case when ", " then null end + 1 > 1"),
        ] {
            let nested = |depth| run(&format!("{}null{}", open.repeat(depth), close.repeat(depth))).0;
            assert_eq!(nested(MAX_EXPRESSION_DEPTH), Ok(Null), "{open}");
            for depth in [MAX_EXPRESSION_DEPTH + 1, 100_000] {
                assert_eq!(nested(depth).unwrap_err(), "the expression is nested more than 200 levels deep");
            }
        }
    });
}
