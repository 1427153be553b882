//! Which of the optional libraries this machine has.

use super::toolchain;
use crate::experiment::Compilation;
use crate::experiment::library::{ALL, Library};
use crate::host::child::output_of;
use anyhow::Result;
use std::process::Command;

fn is_here(library: &Library, compilation: &Compilation) -> Result<bool> {
    let variable = |name| toolchain::variable(compilation, name);
    let mut pkg_config = Command::new("pkg-config");
    pkg_config.args(["--cflags", "--libs"]).args(library.packages);
    pkg_config.envs(variable("PKG_CONFIG_PATH").map(|path| ("PKG_CONFIG_PATH", path)));
    let flags = if library.packages.is_empty() { Ok(String::new()) } else { output_of(&mut pkg_config) };
    let Ok(flags) = flags else { return Ok(false) };

    let (folder, (head, libraries)) = (tempfile::tempdir()?, library.probe);
    std::fs::write(folder.path().join("probe.c"), format!("{head}\nint main(void) {{ return 0; }}\n"))?;
    let flags = [variable("CPPFLAGS"), variable("LDFLAGS"), Some(flags)];
    let mut compiler = toolchain::compiler(compilation);
    compiler.arg("probe.c").args(flags.iter().flatten().flat_map(|it| it.split_whitespace())).args(libraries);
    Ok(output_of(compiler.current_dir(folder.path())).is_ok())
}

/// Those that are left to us, and that the compiler can use.
pub fn find(compilation: &Compilation) -> Result<Vec<Library>> {
    let mut found = Vec::new();
    for library in ALL {
        if library.is_chosen_by(&compilation.configure).is_none() && is_here(&library, compilation)? {
            found.push(library);
        }
    }
    Ok(found)
}

/// All that [`find`] could ever have returned.
pub fn combinations() -> impl Iterator<Item = Vec<Library>> {
    (0..1 << ALL.len())
        .map(|bits| (0..ALL.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| ALL[bit]).collect())
}
