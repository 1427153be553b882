//! Programs and sources from Debian's archive, unpacked into `target/tmp`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

fn fetched(kind: &str, package: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_lock, folder) = (ONE_AT_A_TIME.lock(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(package));
    if !folder.exists() {
        let mut fetch = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fetch-debian"));
        assert!(
            fetch.args([kind, package]).arg(&folder).status().unwrap().success(),
            "without apt, install {package}"
        );
    }
    folder
}

/// The installed one, or else an unpacked one with the libraries that it lacks here.
pub fn program(package: &str, path: &str) -> Command {
    let root = if Path::new("/").join(path).exists() { "/".into() } else { fetched("program", package) };
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut command = Command::new(root.join(path));
    command.env("LD_LIBRARY_PATH", std::env::join_paths([libraries.join("pulseaudio"), libraries]).unwrap());
    command
}

/// Upstream's tarball.
pub fn source(package: &str) -> PathBuf {
    let files = std::fs::read_dir(fetched("source", package)).unwrap().map(|entry| entry.unwrap().path());
    files.into_iter().find(|path| path.to_string_lossy().ends_with(".orig.tar.bz2")).unwrap()
}
