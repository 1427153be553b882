//! What `capture` wrote, and what it left out.

use super::table::{Column, Table};
use super::terminal::{table, wrap};
use crate::capture::{CapturedFolder, WrittenQuery};
use crate::words;
use serde_json::{Map, Value, json};
use std::path::Path;

const MOST_SHOWN: usize = 15;

pub fn text(captured: &CapturedFolder, folder: &Path) -> String {
    let all = &captured.queries;
    let (calls, time) = (
        all.iter().map(|it| it.calls as f64).sum::<f64>(),
        all.iter().map(|it| it.milliseconds).sum::<f64>(),
    );
    let column = |title: &str, cell: &dyn Fn(&WrittenQuery) -> String| {
        Column::new(title, all.iter().take(MOST_SHOWN).map(cell))
    };
    let share = |part: f64, whole: f64| {
        if whole > 0.0 { format!("{:.1} %", part / whole * 100.0) } else { String::new() }
    };
    let values = |it: &WrittenQuery| match it.sets_of_values {
        _ if it.is_drawn => "drawn from the data".to_owned(),
        0 => String::new(),
        count => format!("{} from the log", words::whole(count as f64)),
    };
    let shown = Table::of([
        column("query", &|it| it.file.clone()).left(),
        column("calls", &|it| words::whole(it.calls as f64)),
        column("of all", &|it| share(it.calls as f64, calls)),
        column("of the time", &|it| share(it.milliseconds, time)),
        column("values", &values).left(),
    ]);
    let lead = format!(
        "Wrote {} with {} calls into {}.",
        words::count(all.len(), "query"),
        words::whole(calls),
        folder.display()
    );
    let mut text = format!("{}\n\n{}", wrap(&lead, ""), table(&shown));
    text.extend((all.len() > MOST_SHOWN).then(|| format!("  and {} more\n", all.len() - MOST_SHOWN)));
    text.extend((!captured.left_out.is_empty()).then_some("\nLeft out:\n"));
    text.extend(
        captured.left_out.iter().map(|(omission, count)| wrap(&omission.counted(*count), "  ") + "\n"),
    );
    let hidden = Some(all.iter().filter(|it| it.has_hidden_values).count()).filter(|count| *count > 0);
    let hidden = hidden.map(|count| {
        format!("In {}, what may have been a password was replaced.", words::count(count, "query"))
    });
    let next = format!("Next: pgversus compare OLD NEW --restore BACKUP --queries {}", folder.display());
    text.extend(
        captured
            .remarks
            .iter()
            .chain(&hidden)
            .chain([&next])
            .map(|remark| format!("\n{}\n", wrap(remark, ""))),
    );
    text
}

pub fn json(captured: &CapturedFolder) -> Value {
    let query = |it: &WrittenQuery| {
        json!({
            "file": it.file, "calls": it.calls, "statement_calls": it.statement_calls, "sets_of_values": it.sets_of_values,
            "milliseconds": Some(it.milliseconds).filter(|time| *time > 0.0), "drawn": it.is_drawn, "hidden_values": it.has_hidden_values,
        })
    };
    json!({
        "format": super::json::FORMAT,
        "database": captured.database,
        "queries": Value::from_iter(captured.queries.iter().map(query)),
        "left_out": Map::from_iter(captured.left_out.iter().map(|(omission, count)| (omission.key().to_owned(), json!(count)))),
        "remarks": captured.remarks,
    })
}
