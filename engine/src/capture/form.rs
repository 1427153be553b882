//! A statement's text with gaps for its values. PostgreSQL's parser says which constants are values: the 2 of
//! `ORDER BY 2` and of `char(2)` is none.

use super::secrets;
use super::skeleton::{Skeleton, ValueForm, ValuePlace};
use super::tokens::{self, INTERVAL_FIELDS, Lexeme, SqlToken};
use std::hash::{DefaultHasher, Hash, Hasher};

/// They take values of any type, so the server cannot tell a parameter's.
const TAKE_ANY_TYPE: &str = "concat concat_ws format json_build_object jsonb_build_object json_build_array \
    jsonb_build_array json_object_agg jsonb_object_agg count num_nulls num_nonnulls pg_typeof";

#[derive(Debug)]
pub struct StatementForm {
    /// The same for statements that differ only in their values.
    pub id: u64,
    /// Around the gaps.
    pub pieces: Vec<String>,
    pub gaps: Vec<Gap>,
    /// Of the skeleton's places, those that hold no value.
    pub fixed: Vec<usize>,
    /// Statements with one query id can be taken for one another if this is the same too.
    pub signature: u64,
    /// "select-orders".
    pub name: String,
}

#[derive(Debug)]
pub struct Gap {
    /// Among the skeleton's.
    pub place: usize,
    pub form: ValueForm,
    /// The two tokens before it.
    pub context: String,
    /// As in `interval '1 day'`.
    pub type_name: Option<String>,
    /// Nothing around it tells a parameter's type.
    pub lacks_a_type: bool,
    /// It is compared or stored, and so may be someone's data.
    pub is_data: bool,
    pub is_secret: bool,
}

impl StatementForm {
    /// None if the parser refuses it.
    pub fn of(sql: &str, tokens: &[SqlToken], skeleton: &Skeleton) -> Option<Self> {
        let constants = constants(sql, tokens)?;
        let is_a_value = |place: &ValuePlace| {
            let has_fields = tokens.get(place.tokens.end).is_some_and(|it| it.is_among(&INTERVAL_FIELDS));
            place.form != ValueForm::Constant || (constants[place.tokens.start] && !has_fields)
        };
        let form = |is_gap: &dyn Fn(&ValuePlace) -> bool| {
            let form = Self::with_gaps(sql, tokens, skeleton, &constants, is_gap);
            pg_query::split_with_parser(&form.with_parameters()).is_ok().then_some(form)
        };
        // The grammar takes only a constant in some places, such as after the name of a user's type.
        let follows_a_name = |place: &ValuePlace| {
            place.tokens.start.checked_sub(1).is_some_and(|before| tokens[before].lexeme != Lexeme::Other)
        };
        let is_a_parameter = |place: &ValuePlace| matches!(place.form, ValueForm::Parameter(_));
        form(&is_a_value)
            .or_else(|| form(&|it| is_a_parameter(it) || (is_a_value(it) && !follows_a_name(it))))
            .or_else(|| form(&is_a_parameter))
            .filter(|form| form.fixed.iter().all(|place| !has_a_parameter(tokens, &skeleton.places[*place])))
    }

    /// For a command that has no values.
    pub fn plain(sql: &str) -> Self {
        let (id, pieces) = (hash_of(sql), vec![sql.to_owned()]);
        StatementForm { id, pieces, gaps: Vec::new(), fixed: Vec::new(), signature: id, name: String::new() }
    }

    fn with_gaps(
        sql: &str,
        tokens: &[SqlToken],
        skeleton: &Skeleton,
        constants: &[bool],
        is_gap: &dyn Fn(&ValuePlace) -> bool,
    ) -> Self {
        let (openings, mut copied) = (tokens::openings(tokens), 0);
        let (mut pieces, mut gaps, mut fixed) = (Vec::new(), Vec::new(), Vec::new());
        let mut signature = DefaultHasher::new();
        let mut piece = |from: usize, to: usize| {
            (from..to)
                .filter(|index| constants[*index])
                .for_each(|index| tokens[index].text.hash(&mut signature));
            tokens.get(to.wrapping_sub(1)).map(SqlToken::name).hash(&mut signature);
            text_of(sql, tokens, from, to)
        };
        for (index, place) in skeleton.places.iter().enumerate() {
            if !is_gap(place) {
                fixed.push(index);
                continue;
            }
            let at = place.tokens.start;
            let type_start = tokens::type_before(tokens, at).filter(|_| tokens[at].lexeme == Lexeme::Text);
            pieces.push(piece(copied, type_start.unwrap_or(at)));
            copied = place.tokens.end;
            let (before, after) = (&tokens[at.saturating_sub(2)..at], tokens.get(copied));
            let function = openings[at].and_then(|opening| tokens.get(opening.checked_sub(1)?));
            let is_an_argument = before.last().is_some_and(|it| it.is_among(&["(", ","]))
                && after.is_some_and(|it| it.is_among(&[")", ","]));
            let takes_any = function.is_some_and(|it| TAKE_ANY_TYPE.split(' ').any(|name| it.is(name)));
            gaps.push(Gap {
                place: index,
                form: place.form,
                context: String::from_iter(before.iter().map(SqlToken::name)),
                type_name: type_start.map(|start| text_of(sql, tokens, start, at).trim().to_owned()),
                lacks_a_type: (is_an_argument && takes_any)
                    || (after.is_some_and(|it| it.is("is")) && !before.last().is_some_and(is_a_comparison)),
                is_data: place.form != ValueForm::Constant
                    || (tokens[at].lexeme == Lexeme::Text && before.last().is_some_and(is_a_comparison)),
                is_secret: secrets::is_secret_place(tokens, &openings, at),
            });
        }
        pieces.push(piece(copied, tokens.len()));
        // A parameter has one type for all its mentions.
        let typed = Vec::from_iter(gaps.iter().filter(|gap| !gap.lacks_a_type).map(|gap| gap.form));
        for gap in
            gaps.iter_mut().filter(|gap| gap.lacks_a_type && matches!(gap.form, ValueForm::Parameter(_)))
        {
            gap.lacks_a_type = !typed.contains(&gap.form);
        }
        let id = Self::id_of(tokens, skeleton, &fixed);
        StatementForm {
            id,
            pieces,
            gaps,
            fixed,
            signature: signature.finish(),
            name: name_of(tokens, &openings),
        }
    }

    pub fn id_of(tokens: &[SqlToken], skeleton: &Skeleton, fixed: &[usize]) -> u64 {
        let texts = fixed.iter().flat_map(|place| &tokens[skeleton.places[*place].tokens.clone()]);
        texts.fold(skeleton.hash, |hash, token| hash_of((hash, token.text)))
    }

    /// `fill` gives the text of each gap, by its index.
    pub fn render(&self, mut fill: impl FnMut(usize, &Gap) -> String) -> String {
        let mut text = self.pieces[0].clone();
        for (index, (gap, piece)) in self.gaps.iter().zip(&self.pieces[1..]).enumerate() {
            let value = fill(index, gap);
            // A constant needs no space after a word, and a minus after another would begin a comment.
            let needs_space = text.ends_with(|last: char| last.is_alphanumeric() || "_-".contains(last));
            text.extend(needs_space.then_some(' '));
            text += &match gap.form {
                ValueForm::List { is_negated: false } => format!("= ANY ({value})"),
                ValueForm::List { is_negated: true } => format!("<> ALL ({value})"),
                _ => value,
            };
            text.extend(piece.starts_with(char::is_alphanumeric).then_some(' '));
            text += piece;
        }
        text
    }

    fn with_parameters(&self) -> String {
        self.render(|index, _| format!("${}", index + 1))
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.pieces.iter().map(|piece| piece.len() + size_of::<Gap>() * 2).sum::<usize>()
    }
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn is_a_comparison(token: &SqlToken) -> bool {
    token.is_among(&["=", "<", ">", "like", "ilike"])
}

fn has_a_parameter(tokens: &[SqlToken], place: &ValuePlace) -> bool {
    tokens[place.tokens.clone()].iter().any(|token| token.lexeme == Lexeme::Parameter)
}

/// For each token, whether the parser takes it for a constant.
fn constants(sql: &str, tokens: &[SqlToken]) -> Option<Vec<bool>> {
    let normalised = pg_query::normalize(sql).ok()?;
    let (mut constants, mut at) = (vec![false; tokens.len()], 0);
    for replaced in tokens::tokens(&normalised) {
        let Some(own) = tokens.get(at) else { break };
        if replaced.lexeme == Lexeme::Parameter && own.lexeme != Lexeme::Parameter {
            // A sign or a prefix goes with its constant.
            while tokens.get(at + 1).is_some() && tokens[at].is_among(&["-", "+", "b", "x", "u", "&"]) {
                at += 1;
            }
            constants[at] = tokens[at].start == own.start || own.is("-");
        } else if replaced.text != own.text {
            break;
        }
        at += 1;
    }
    Some(constants)
}

/// The tokens `from..to` and the space around them, without comments.
fn text_of(sql: &str, tokens: &[SqlToken], from: usize, to: usize) -> String {
    let mut text = String::new();
    for index in from..tokens.len().min(to + 1) {
        let between = &sql
            [index.checked_sub(1).map_or(tokens[0].start, |it| tokens[it].range().end)..tokens[index].start];
        text += if between.trim_ascii().is_empty() { between } else { " " };
        text += if index < to { tokens[index].text } else { "" };
    }
    text
}

fn name_of(tokens: &[SqlToken], openings: &[Option<usize>]) -> String {
    const VERBS: [&str; 8] = ["select", "insert", "update", "delete", "merge", "call", "values", "table"];
    let after = |words: &[&str], is_outermost: bool| {
        (0..tokens.len()).find(|at| tokens[*at].is_among(words) && !(is_outermost && openings[*at].is_some()))
    };
    let Some(verb) = after(&VERBS, true).or(after(&VERBS, false)) else { return "query".to_owned() };
    let names_a_table = |at: &usize| {
        tokens[*at].is_among(&["from", "into", "update"])
            && tokens.get(at + 1).is_some_and(|next| !next.is("(") && !next.is_a_value())
    };
    let mut tables = (verb..tokens.len()).filter(names_a_table);
    let mut at = tables.clone().find(|at| openings[*at].is_none()).or(tables.next()).unwrap_or(verb) + 1;
    while tokens.get(at + 1).is_some_and(|dot| dot.is(".")) {
        at += 2;
    }
    let object = tokens.get(at).filter(|it| !it.is_a_value()).map(SqlToken::name).unwrap_or_default();
    let object = String::from_iter(object.chars().filter(|it| it.is_alphanumeric() || *it == '_').take(40));
    format!("{}-{object}", tokens[verb].name()).trim_end_matches('-').to_owned()
}
