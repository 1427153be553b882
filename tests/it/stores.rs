//! Stores that releases wrote. Each stays in `tests/stores` for good, beside what its release made of it.

use crate::sandbox::Sandbox;
use serde_json::Value;
use std::path::Path;

/// Later releases may add fields, and may word a finding otherwise.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => {
            now == then
                || now.as_f64().zip(then.as_f64()).is_some_and(|(now, then)| (now / then - 1.0).abs() < 1e-6)
        }
    }
}

#[test]
fn a_store_of_format_6_opens_whole() {
    let (sandbox, folder) =
        (Sandbox::without_builds(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores"));
    std::fs::copy(folder.join("format-6.sqlite"), sandbox.home().join("results.sqlite")).unwrap();
    let runs: Vec<Value> =
        serde_json::from_slice(&std::fs::read(folder.join("format-6.json")).unwrap()).unwrap();
    assert_eq!(sandbox.run("list --json").json()["runs"].as_array().unwrap().len(), runs.len());
    for then in runs {
        let now =
            sandbox.run(&format!("report {} --json --html page.html --markdown page.md", then["run"])).json();
        assert!(holds(&now, &then), "{then}\n{now}");
    }
}
