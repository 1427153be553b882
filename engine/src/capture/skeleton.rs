//! What is left of a statement without its values. The parser is too slow for every line of a log, and has to see only
//! one statement of each skeleton.

use super::tokens::{Lexeme, SqlToken};
use super::values::{CallValues, ValueKind};
use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// A parameter's value in the log. None is NULL.
pub type Bound<'a> = Option<Cow<'a, str>>;

/// Where a statement may have a value.
#[derive(Clone, Debug)]
pub struct ValuePlace {
    pub tokens: Range<usize>,
    pub form: ValueForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueForm {
    Constant,
    /// A column gets it as it is, so any constant may stand there, NULL too.
    Assigned,
    /// With the place of its first mention.
    Parameter(usize),
    /// `IN (1, 2)` of any length, which the server itself turns into an array.
    List {
        is_negated: bool,
    },
}

pub struct Skeleton {
    pub hash: u64,
    pub places: Vec<ValuePlace>,
}

impl Skeleton {
    pub fn of(tokens: &[SqlToken]) -> Self {
        let (mut key, mut places) = (Vec::with_capacity(tokens.len() * 8), Vec::<ValuePlace>::new());
        let (mut at, mut highest, mut clause) = (0, 0, Assigning::default());
        while let Some(token) = tokens.get(at) {
            let (form, end) = match list_at(tokens, at) {
                Some(list) => list,
                None if token.lexeme == Lexeme::Parameter => {
                    let number = number_of(token);
                    let is_the_same = |place: &ValuePlace| tokens[place.tokens.start].text == token.text;
                    let first = (number <= highest).then(|| places.iter().position(is_the_same)).flatten();
                    highest = highest.max(number);
                    (ValueForm::Parameter(first.unwrap_or(places.len())), at + 1)
                }
                None if clause.assigns(tokens, at) => (ValueForm::Assigned, at + 1),
                None if token.is_a_value() => (ValueForm::Constant, at + 1),
                None => {
                    clause.follow(token);
                    let start = key.len();
                    key.extend_from_slice(token.text.as_bytes());
                    if token.lexeme == Lexeme::Word {
                        key[start..].make_ascii_lowercase();
                        key.push(b' ');
                    }
                    at += 1;
                    continue;
                }
            };
            match form {
                ValueForm::Constant => key.extend([0, token.lexeme as u8]),
                ValueForm::Assigned => key.push(1),
                ValueForm::Parameter(first) => key.extend([2].into_iter().chain(first.to_le_bytes())),
                ValueForm::List { is_negated } => key.extend([3, u8::from(is_negated)]),
            }
            places.push(ValuePlace { tokens: at..end, form });
            at = end;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&key);
        Skeleton { hash: hasher.finish(), places }
    }
}

fn number_of(parameter: &SqlToken) -> usize {
    parameter.text[1..].parse().unwrap_or(0)
}

/// A list of one is planned as a plain comparison, and there are no arrays of arrays.
fn list_at(tokens: &[SqlToken], at: usize) -> Option<(ValueForm, usize)> {
    let is_negated = tokens[at].is("not");
    let opening = at + usize::from(is_negated) + 1;
    if !tokens.get(opening - 1)?.is("in") || !tokens.get(opening)?.is("(") {
        return None;
    }
    for (index, pair) in tokens[opening + 1..].chunks(2).enumerate() {
        match pair {
            [item, ..] if !item.is_a_value() || item.text.starts_with("'{") => return None,
            [_, comma] if comma.is(",") => {}
            [_, end] if end.is(")") && index > 0 => {
                return Some((ValueForm::List { is_negated }, opening + 3 + index * 2));
            }
            _ => return None,
        }
    }
    None
}

/// Follows VALUES lists and SET clauses.
#[derive(Default)]
struct Assigning {
    depth: usize,
    /// The depth at which each began.
    values: Option<usize>,
    set: Option<usize>,
}

impl Assigning {
    fn follow(&mut self, token: &SqlToken) {
        match token.lexeme {
            Lexeme::Other if token.is("(") => self.depth += 1,
            Lexeme::Other if token.is(")") => {
                self.depth = self.depth.saturating_sub(1);
                self.values.take_if(|depth| *depth > self.depth);
                self.set.take_if(|depth| *depth > self.depth);
            }
            Lexeme::Word if token.is("values") => self.values = Some(self.depth),
            Lexeme::Word if token.is("set") => self.set = Some(self.depth),
            Lexeme::Word => {
                self.values.take_if(|depth| *depth == self.depth);
                self.set.take_if(|depth| *depth == self.depth && token.is_among(&AFTER_SET));
            }
            _ => {}
        }
    }

    fn assigns(&self, tokens: &[SqlToken], at: usize) -> bool {
        if self.values.or(self.set).is_none()
            || !(tokens[at].is_a_value() || tokens[at].is_among(&["null", "true", "false"]))
        {
            return false;
        }
        let (before, after) = (&tokens[at - 1], tokens.get(at + 1));
        let is_alone = after.is_none_or(|it| it.is_among(&[",", ")"]) || it.is_among(&AFTER_SET));
        is_alone
            && ((self.values.map(|depth| depth + 1) == Some(self.depth) && before.is_among(&["(", ","]))
                || (self.set == Some(self.depth) && before.is("=")))
    }
}

const AFTER_SET: [&str; 4] = ["where", "from", "returning", "when"];

impl ValuePlace {
    /// Adds what stands there to `values`. `bound` are the statement's parameters, as far as the log has them.
    pub fn read(&self, tokens: &[SqlToken], bound: &[Bound], values: &mut CallValues) {
        let own = &tokens[self.tokens.clone()];
        if !matches!(self.form, ValueForm::List { .. }) {
            let (kind, text) = value_of(&own[0], bound);
            return values.push(kind, &text);
        }
        let (mut widest, mut items) = (ValueKind::Null, Vec::new());
        for (kind, text) in own.iter().filter(|it| it.is_a_value()).map(|item| value_of(item, bound)) {
            widest = widest.max(kind);
            items.push(match kind {
                ValueKind::Null => "NULL".into(),
                ValueKind::Untyped => array_item(&text).into(),
                _ => text,
            });
        }
        // The server converts whole numbers to the column's type.
        let kind = if widest < ValueKind::Numeric { ValueKind::Untyped } else { widest };
        values.push(kind, &format!("{{{}}}", items.join(",")));
    }
}

pub fn array_item(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn value_of<'a>(token: &SqlToken<'a>, bound: &'a [Bound]) -> (ValueKind, Cow<'a, str>) {
    if token.lexeme != Lexeme::Parameter {
        let kind = ValueKind::of(token);
        return (kind, if kind == ValueKind::Null { "".into() } else { token.value() });
    }
    match number_of(token).checked_sub(1).and_then(|index| bound.get(index)) {
        Some(None) => (ValueKind::Null, "".into()),
        // So log_parameter_max_length marks its cut.
        Some(Some(text)) if !text.ends_with("...") => (ValueKind::Untyped, Cow::Borrowed(text)),
        _ => (ValueKind::Unknown, "".into()),
    }
}
