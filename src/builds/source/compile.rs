//! configure, make and make install, with contrib.

use super::toolchain::compiler;
use super::toolchain::is_installed;
use crate::experiment::Compilation;
use crate::experiment::library::{self, ICU, Library};
use crate::host::child::{Child, output_of};
use crate::host::cpus::Cpus;
use crate::version::Version;
use crate::{bad_input, progress, words};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

pub const LOG: &str = "pgversus.log";

/// They say where a system keeps its tools and libraries, so they are passed on, and tell builds apart.
const HEEDED: [&str; 8] =
    ["CC", "CXX", "CPPFLAGS", "LDFLAGS", "LIBS", "LLVM_CONFIG", "CLANG", "PKG_CONFIG_PATH"];
/// They would change the code or its place behind the user's back.
const UNHEEDED: [&str; 8] =
    ["CFLAGS", "CXXFLAGS", "COPT", "PROFILE", "DESTDIR", "MAKEFLAGS", "MAKELEVEL", "CONFIG_SITE"];

/// What, beside the source, the flags and the libraries, decides the binary.
pub fn toolchain(compilation: &Compilation) -> Result<Vec<String>> {
    let mut compiler = compiler(compilation);
    let program = compiler.get_program().display().to_string();
    require_tools(&[&program, "make"])?;
    let version = output_of(compiler.arg("--version"))
        .map_err(|reason| bad_input!("the compiler {program} does not run: {reason}"))?;
    Ok(HEEDED.iter().map(|name| std::env::var(name).unwrap_or_default()).chain([version]).collect())
}

pub fn missing_tools<'a>(tools: &[&'a str]) -> Vec<&'a str> {
    tools.iter().copied().filter(|tool| !is_installed(tool)).collect()
}

pub fn require_tools(tools: &[&str]) -> Result<()> {
    let missing = missing_tools(tools);
    let packages = Vec::from_iter(missing.iter().map(|tool| if *tool == "cc" { "gcc" } else { tool }));
    match missing.is_empty() {
        true => Ok(()),
        false => Err(bad_input!(
            "compiling needs {}, which cannot be found\nhint: on Debian or Ubuntu, apt-get install {}",
            words::list(&missing, "and"),
            packages.join(" ")
        )),
    }
}

pub fn configure(tree: &Path, prefix: &Path, compilation: &Compilation, found: &[Library]) -> Result<()> {
    if !tree.join("configure").is_file() {
        return Err(bad_input!("it is not PostgreSQL's source: it has no `configure`"));
    }
    if prefix.to_string_lossy().contains(|c: char| !(c.is_alphanumeric() || "/._-+@".contains(c))) {
        return Err(bad_input!(
            "PostgreSQL's makefiles cannot install into {}\nhint: set PGVERSUS_HOME to a path without spaces or other signs",
            prefix.display()
        ));
    }
    let script = fs::read(tree.join("configure"))?;
    let script = String::from_utf8_lossy(&script);
    let version = (script.lines())
        .find_map(|line| line.strip_prefix("PACKAGE_VERSION='")?.parse::<Version>().ok())
        .ok_or_else(|| bad_input!("its `configure` names no PostgreSQL version"))?;
    version.require_support()?;
    // Tarballs before 17 bring what these three make.
    if !tree.join("src/backend/parser/gram.c").exists() && tree.join("src/backend/parser/gram.y").exists() {
        require_tools(&["bison", "flex", "perl"])?;
    }

    let mut configure = Command::new(tree.join("configure"));
    configure.arg(format!("--prefix={}", prefix.display()));
    // Otherwise a misspelt --with-llvm would quietly give a build without it.
    configure.args(["--enable-option-checking=fatal", "--without-readline"]);
    configure.args((!Path::new("/usr/include/zlib.h").exists()).then_some("--without-zlib"));
    let mut missing = Vec::new();
    for library in library::ALL.iter().filter(|it| it.is_chosen_by(&compilation.configure).is_none()) {
        let Some(option) = library.option(found.contains(library), &script) else { continue };
        configure.arg(option);
        missing.extend((!found.contains(library)).then_some(library.name));
    }
    if !missing.is_empty() {
        progress::note(&format!(
            "  It will lack {}, whose headers were not found",
            words::list(&missing, "and")
        ));
    }
    // Releases from before 2021 count on ICU to define TRUE, which it now does only on request.
    let for_icu = found.contains(&ICU) && !version.configures_icu_by_default();
    let cflags = (["-O2"].into_iter().chain(version.flags_for_new_compilers()))
        .chain(for_icu.then_some("-DU_DEFINE_FALSE_AND_TRUE=1"))
        .chain(compilation.cflags.as_deref());
    configure.arg(format!("CFLAGS={}", Vec::from_iter(cflags).join(" "))).args(&compilation.configure);
    step("configure", &mut configure, tree)
}

/// Compiles and installs, with `variables` for make.
pub fn make(tree: &Path, variables: &[&str]) -> Result<()> {
    let jobs = format!("-j{}", Cpus::allowed()?.count());
    for (folder, goal) in [(".", "all"), ("contrib", "all"), (".", "install"), ("contrib", "install")] {
        step("make", Command::new("make").args(["-s", &jobs, "-C", folder, goal]).args(variables), tree)?;
    }
    Ok(())
}

/// Its output goes to [`LOG`] in `tree`.
pub fn step(name: &str, command: &mut Command, tree: &Path) -> Result<()> {
    let path = tree.join(LOG);
    let log = File::create(&path)?;
    for name in UNHEEDED {
        command.env_remove(name);
    }
    command.current_dir(tree).env("LC_ALL", "C").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // make passes this signal on to its compilers.
    if Child::spawn(command, Signal::SIGTERM).with_context(|| format!("cannot run {name}"))?.succeeds()? {
        return Ok(());
    }
    let output = fs::read(&path)?;
    let output = String::from_utf8_lossy(&output);
    let lines = Vec::from_iter(output.lines());
    let first =
        lines.iter().position(|line| line.contains("error:")).unwrap_or(lines.len().saturating_sub(8));
    let reason = String::from_iter(lines[first..].iter().take(8).map(|line| format!("\n  {line}")));
    Err(bad_input!(
        "{name} failed:{reason}\nhint: its whole output stays in {} until the next build",
        path.display()
    ))
}
