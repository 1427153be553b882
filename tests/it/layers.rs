//! Each module uses only those below it in ARCHITECTURE.md.

use std::path::Path;

#[test]
fn dependencies_go_one_way() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(top.join("ARCHITECTURE.md")).unwrap();
    let rows = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next()));
    let level = |name: &str| rows.iter().position(|row| row.split(['`', '/', '.']).any(|word| word == name));
    let uses = regex::Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let mut upward = Vec::new();
    for entry in walkdir::WalkDir::new(top.join("src")).into_iter().flatten() {
        let path = entry.path().strip_prefix(top.join("src")).unwrap();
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
