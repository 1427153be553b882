//! The compiler and variables that a source build is to get.

use crate::experiment::Compilation;
use std::process::Command;

/// As configure will see it: from its arguments, or else from the environment.
pub fn variable(compilation: &Compilation, name: &str) -> Option<String> {
    let chosen = compilation.configure.iter().rev().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    chosen.map(str::to_owned).or(std::env::var(name).ok())
}

pub fn compiler(compilation: &Compilation) -> Command {
    let compiler = variable(compilation, "CC").filter(|name| !name.trim().is_empty());
    // configure tries these two in this order.
    let compiler = compiler.unwrap_or_else(|| if is_installed("gcc") { "gcc" } else { "cc" }.to_owned());
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).env("LC_ALL", "C");
    command
}

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
