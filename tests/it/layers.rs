//! Each module uses only those below it in ARCHITECTURE.md, and within a folder no uses go in a circle.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each file and folder of both crates, with its path within its crate.
fn sources() -> impl Iterator<Item = (walkdir::DirEntry, PathBuf)> {
    let tops = ["src", "engine/src"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    tops.into_iter().flat_map(|top| {
        walkdir::WalkDir::new(&top).min_depth(1).into_iter().flatten().map(move |entry| {
            let within = entry.path().strip_prefix(&top).unwrap().to_owned();
            (entry, within)
        })
    })
}

#[test]
fn dependencies_go_one_way() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(top.join("ARCHITECTURE.md")).unwrap();
    let rows = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next()));
    let level = |name: &str| rows.iter().position(|row| row.split(['`', '/', '.']).any(|word| word == name));
    let uses = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let mut upward = Vec::new();
    for (entry, path) in sources() {
        let module = path.iter().next().unwrap_or_default().to_string_lossy().replace(".rs", "");
        if path.extension().is_some_and(|ending| ending == "rs")
            && !["lib", "main"].contains(&module.as_str())
        {
            let (own, text) =
                (level(&module).expect(&module), std::fs::read_to_string(entry.path()).unwrap());
            let used = uses
                .captures_iter(&text)
                .flat_map(|found| found.get(1).unwrap().as_str().split(['{', '}', ',', ' ']));
            upward.extend(
                used.filter(|name| !name.is_empty() && level(name).is_some_and(|other| other < own))
                    .map(|name| format!("{}: {name}", path.display())),
            );
        }
    }
    assert_eq!(upward, [""; 0]);
}

/// What a file or a folder holds, without comments and unit tests.
fn code_in(path: &Path) -> String {
    let files = walkdir::WalkDir::new(path).into_iter().flatten();
    let files =
        files.filter(|it| it.path().extension().is_some_and(|it| it == "rs") && it.file_name() != "tests.rs");
    let code = |text: String| {
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n") + "\n"
    };
    files.map(|file| code(std::fs::read_to_string(file.path()).unwrap())).collect()
}

/// For each file or folder in `folder`, the others that it names or takes a name from.
fn uses_within(folder: &Path, module: &str) -> BTreeMap<String, BTreeSet<String>> {
    let entries = std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    let all = BTreeMap::from_iter(entries.map(|path| {
        (path.file_stem().unwrap().to_string_lossy().into_owned(), (code_in(&path), path.is_dir()))
    }));
    let declared = Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type|const|static|fn) (\w+)").unwrap();
    let mut owners = BTreeMap::<&str, Vec<&str>>::new();
    for (name, (code, _)) in &all {
        declared
            .captures_iter(code)
            .for_each(|it| owners.entry(it.get(1).unwrap().as_str()).or_default().push(name));
    }
    let owner = |word: &str| match owners.get(word).map(Vec::as_slice) {
        _ if all.contains_key(word) => Some(word.to_owned()),
        Some([only]) => Some(only.to_string()),
        _ => None,
    };
    let heads = Regex::new(r"(\w+)(?:::(?:\{[^}]*\}|\w+))*").unwrap();
    let passed_on = Regex::new(r"(?m)^pub\S* use [^;]*;").unwrap();
    let [of_a_file, of_a_folder] = ["super", "super::super"]
        .map(|up| Regex::new(&format!(r"(?:{up}|crate::{module})::(\{{[^;]*\}};|\w+)")).unwrap());
    let of_the_parent = Regex::new(r"[^:\w](\w+)::").unwrap();
    let uses = |(name, (code, is_a_folder)): (&String, &(String, bool))| {
        let paths = if name == "mod" {
            &of_the_parent
        } else {
            [&of_a_file, &of_a_folder][usize::from(*is_a_folder)]
        };
        let code = passed_on.replace_all(code, "");
        let paths = paths.captures_iter(&code).map(|found| found.get(1).unwrap().as_str());
        let words = paths.flat_map(|path| heads.captures_iter(path)).map(|found| found[1].to_owned());
        let words = words.filter(|word| name != "mod" || all.contains_key(word));
        (name.clone(), words.filter_map(|word| owner(&word)).filter(|other| other != name).collect())
    };
    all.iter().map(uses).collect()
}

#[test]
fn no_files_of_one_folder_use_each_other_in_a_circle() {
    let mut edges = 0;
    for (folder, within) in sources().filter(|(it, _)| it.path().is_dir()) {
        let module = within.to_string_lossy().replace('/', "::");
        let mut uses = uses_within(folder.path(), &module);
        edges += uses.values().map(BTreeSet::len).sum::<usize>();
        while let Some(lowest) = uses.iter().find(|(_, used)| used.is_empty()).map(|(name, _)| name.clone()) {
            uses.remove(&lowest);
            uses.values_mut().for_each(|used| used.retain(|name| *name != lowest));
        }
        assert!(uses.is_empty(), "in {module}: {uses:?}");
    }
    assert!(edges > 300, "only {edges} uses were seen");
}

#[test]
fn the_driver_reads_no_clock_but_its_sides() {
    let code = code_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("engine/src/driver"));
    assert!(code.contains("SideClock"));
    assert_eq!(["Instant", "SystemTime", "Timestamp"].map(|clock| code.contains(clock)), [false; 3]);
}
