//! An experiment without its passwords.

use super::workload::{Job, WorkloadKind};
use super::{Experiment, Settings};
use crate::password::{hide_in_command, hide_in_sql, hide_value};
use std::collections::BTreeMap;
use toml::Value;

impl Experiment {
    /// As it may be stored. A new one lets them pass only in scripts and variables.
    pub fn without_passwords(&self) -> Experiment {
        self.clone().hiding_passwords()
    }

    fn hiding_passwords(mut self) -> Experiment {
        let hide_values = |values: &mut BTreeMap<String, String>| {
            values.iter_mut().for_each(|(name, value)| *value = hide_value(name, value));
        };
        for workload in &mut self.workloads {
            if let WorkloadKind::Job(Job { command: Some(command), .. }) = &mut workload.kind {
                (*command, workload.name) = (hide_in_command(command), hide_in_command(&workload.name));
            }
            for script in workload.all_scripts_mut() {
                script.text = hide_in_sql(&script.text);
            }
            workload.points.iter_mut().for_each(|point| hide_values(&mut point.settings));
        }
        for side in &mut self.sides {
            side.name = name_without_passwords(&side.name, &side.settings);
            hide_values(&mut side.settings.values);
            side.rewrites.iter_mut().for_each(|it| it.text = hide_in_sql(&it.text));
            side.background.iter_mut().for_each(|it| it.script.text = hide_in_sql(&it.script.text));
        }
        hide_values(&mut self.settings.values);
        self.variables.iter_mut().for_each(|(name, value)| *value = hide_value(name, value));
        if let Some(Ok(table)) = self.file.as_ref().map(|file| file.parse().map(Value::Table)) {
            let mut hidden = table.clone();
            hide_in_file(&mut hidden, "", "");
            for (side, written) in self.sides.iter().zip(sides_in(&mut hidden)) {
                written.get_mut("name").into_iter().for_each(|name| *name = side.name.as_str().into());
            }
            if hidden != table {
                self.file = toml::to_string(&hidden).ok();
            }
        }
        self
    }
}

/// A side is named after its settings, whose values have lost their quotes there.
fn name_without_passwords(name: &str, settings: &Settings) -> String {
    settings.values.iter().fold(name.to_owned(), |name, (setting, value)| {
        name.replace(&format!("={value}"), &format!("={}", hide_value(setting, value)))
    })
}

fn sides_in(file: &mut Value) -> &mut [Value] {
    match file.get_mut("sides") {
        Some(Value::Array(sides)) => sides,
        only => only.map_or(&mut [], std::slice::from_mut),
    }
}

/// `value` has `key` in the table that has the key `table`.
fn hide_in_file(value: &mut Value, table: &str, key: &str) {
    match (value, table) {
        (Value::Table(inner), "settings" | "sweep") => {
            inner.iter_mut().for_each(|(name, value)| hide_in_file(value, table, &format!("{key}.{name}")));
        }
        (Value::Table(inner), _) => inner.iter_mut().for_each(|(name, value)| hide_in_file(value, key, name)),
        (Value::Array(items), _) => items.iter_mut().for_each(|item| hide_in_file(item, table, key)),
        (Value::String(text), "files") => *text = hide_in_sql(text),
        (Value::String(text), "workloads") if key == "job-command" => *text = hide_in_command(text),
        (Value::String(text), "settings" | "sweep" | "variables") if text != super::description::LEFT_OUT => {
            *text = hide_value(key, text);
        }
        _ => {}
    }
}
