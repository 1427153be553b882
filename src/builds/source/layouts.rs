//! Links the server again with its objects in shuffled orders, which moves every function and variable.

use super::compile::{self, LOG};
use crate::server::Build;
use anyhow::{Context, Result};
use rand::seq::SliceRandom;
use std::fs;
use std::path::Path;
use std::process::Command;

/// `tree` has been compiled, and installed in `prefix`.
pub fn link(tree: &Path, prefix: &Path, layouts: usize) -> Result<()> {
    if layouts == 0 {
        return Ok(());
    }
    let backend = tree.join("src/backend");
    fs::remove_file(backend.join("postgres"))?;
    compile::step("make", Command::new("make").arg("postgres"), &backend)?;
    let mut words = (fs::read_to_string(backend.join(LOG))?.lines().filter_map(shlex::split))
        .rfind(|words| words.ends_with(&["-o".to_owned(), "postgres".to_owned()]))
        .context("make did not show how it links the server")?;
    words.pop();

    let places = Vec::from_iter((1..words.len()).filter(|place| words[*place].ends_with(".o")));
    let mut objects = Vec::from_iter(places.iter().map(|place| words[*place].clone()));
    for layout in 0..layouts {
        // Not seeded: sides with like orders would share their luck, and so would machines.
        objects.shuffle(&mut rand::rng());
        places.iter().zip(&objects).for_each(|(place, object)| words[*place].clone_from(object));
        let server = prefix.join("bin").join(Build::server_in_layout(layout));
        compile::step("linking", Command::new(&words[0]).args(&words[1..]).arg(server), &backend)?;
    }
    Ok(())
}
