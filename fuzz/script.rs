//! Any text must load or be refused with a message, and whatever loads must run without a panic.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the driver's part of the module is not used here")]
#[path = "../engine/src/script/mod.rs"]
mod script;

use script::{Action, Names, Random, Scope, Script, Value, Variables};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut names = Names::new();
    match Script::parse("fuzz.sql", text, &mut names) {
        Ok(script) => run_every_command(&script, &names),
        Err(error) => assert!(error.to_string().starts_with("fuzz.sql:")),
    }
});

fn run_every_command(script: &Script, names: &Names) {
    let _ = script.check_parameter_count();
    let (mut variables, mut random) = (Variables::new(names), Random::seeded(1));
    variables.set(Names::DEFAULT_SEED, Value::Int(7));
    variables.set_text(Names::SCALE, b"1e2");
    for (index, command) in script.commands.iter().enumerate() {
        let mut scope = Scope { names, variables: &mut variables, random: &mut random, debug: &mut |_| {} };
        match &command.action {
            Action::Set(slot, expression) => {
                if let Ok(value) = expression.evaluate(&mut scope) {
                    variables.set(*slot, value);
                }
            }
            Action::If { condition, otherwise } | Action::Elif { condition, otherwise, .. } => {
                assert!((index + 1..script.commands.len()).contains(otherwise));
                let _ = condition.evaluate(&mut scope);
            }
            Action::Else { end } => assert!(matches!(script.commands[*end].action, Action::EndIf)),
            Action::Sql(sql) => sql.render(&variables, &mut Vec::new()),
            Action::Sleep(sleep) => drop(sleep.duration(names, &variables)),
            Action::Shell(shell) => drop(shell.command_line(names, &variables)),
            Action::EndIf | Action::StartPipeline | Action::SyncPipeline | Action::EndPipeline => {}
        }
    }
}
