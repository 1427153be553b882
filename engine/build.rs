//! Compiles the library that gives a server its side's clock. `src/server/clock.rs` embeds it.

use std::error::Error;
use std::path::PathBuf;

const SOURCE: &str = "src/server/clock.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(std::env::var("OUT_DIR")?).join("clock.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    // Linked to no C library, so that it uses whichever the server has.
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE"]);
    match compiler.args(["-Wall", "-Wextra", SOURCE, "-o"]).arg(library).status()?.success() {
        true => Ok(()),
        false => Err(format!("cannot compile {SOURCE}").into()),
    }
}
