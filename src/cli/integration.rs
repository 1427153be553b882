//! Shell completions and man pages, made from the arguments themselves.

use super::command::print;
use crate::bad_input;
use anyhow::Result;
use std::path::Path;

pub fn completions(mut command: clap::Command, shell: clap_complete::Shell) -> Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    print(&String::from_utf8(script)?)
}

pub fn man(command: clap::Command, folder: Option<&Path>) -> Result<()> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        return print(&String::from_utf8(page)?);
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| bad_input!("cannot write in {}: {error}", folder.display()))
}
