//! Statements that were prepared in SQL, with `PREPARE p (int) AS ...`.

use super::tokens::{Lexeme, SqlToken, openings, tokens};

/// The statement that `definition` prepares, with the types that it declares. `argument` gives the text for a parameter,
/// by its number.
pub fn body(definition: &str, argument: impl Fn(usize) -> String) -> Option<String> {
    let all = tokens(definition);
    let start = all.iter().position(|token| token.is("as")).filter(|_| all[0].is("prepare"))?;
    let (types, mut text) = (items(definition, &all[..start]), String::new());
    let (own, mut copied) =
        (all[start + 1..].split(|token| token.is(";")).next()?, all.get(start + 1)?.start);
    for token in own.iter().filter(|token| token.lexeme == Lexeme::Parameter) {
        let number: usize = token.text[1..].parse().ok()?;
        text.extend([&definition[copied..token.start], &argument(number)]);
        text.extend(types.get(number.wrapping_sub(1)).map(|name| format!("::{name}")));
        copied = token.range().end;
    }
    Some(text + &definition[copied..own.last()?.range().end])
}

/// What `EXECUTE p (3)` runs.
pub fn executed(definition: &str, execution: &str) -> Option<String> {
    let all = tokens(execution);
    let is_alone = all.first()?.is("execute") && !all[..all.len() - 1].iter().any(|token| token.is(";"));
    let arguments = items(execution, &all);
    let argument = |number: usize| match arguments.get(number.wrapping_sub(1)) {
        Some(text) if tokens(text).len() == 1 && !text.starts_with('-') => (*text).to_owned(),
        other => format!("({})", other.unwrap_or(&"NULL")),
    };
    body(definition, argument).filter(|_| is_alone)
}

/// Of the one list in parentheses.
fn items<'a>(sql: &'a str, tokens: &[SqlToken]) -> Vec<&'a str> {
    let Some(opening) = tokens.iter().position(|token| token.is("(")) else { return Vec::new() };
    let inside = tokens.iter().zip(openings(tokens)).filter(|(_, around)| around.is_some());
    let text = |item: &[(&SqlToken, _)]| Some(&sql[item.first()?.0.start..item.last()?.0.range().end]);
    Vec::from_iter(inside)
        .split(|(token, around)| token.is(",") && *around == Some(opening))
        .filter_map(text)
        .collect()
}
