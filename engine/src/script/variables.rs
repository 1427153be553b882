//! Variable names, which a workload shares, and variable values, which each client owns.

use std::collections::HashMap;

use super::error::{EvalError, quoted};
use super::value::{Spelling, Value};

/// A variable's place in every client's [`Variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

/// Interns the variable names of all the scripts of a workload.
#[derive(Clone, Debug)]
pub struct Names {
    by_slot: Vec<String>,
    slots: HashMap<String, Slot>,
}

impl Names {
    pub const CLIENT_ID: Slot = Slot(0);
    pub const SCALE: Slot = Slot(1);
    pub const RANDOM_SEED: Slot = Slot(2);
    pub const DEFAULT_SEED: Slot = Slot(3);

    /// Starts with the names of the four automatic variables.
    pub fn new() -> Self {
        let mut names = Self { by_slot: Vec::new(), slots: HashMap::new() };
        for name in ["client_id", "scale", "random_seed", "default_seed"] {
            names.intern(name);
        }
        names
    }

    pub fn intern(&mut self, name: &str) -> Slot {
        self.find(name).unwrap_or_else(|| {
            let slot = Slot(self.by_slot.len());
            self.by_slot.push(name.to_owned());
            self.slots.insert(name.to_owned(), slot);
            slot
        })
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).copied()
    }

    /// The name of a slot that these names handed out.
    pub fn name(&self, slot: Slot) -> &str {
        &self.by_slot[slot.0]
    }
}

impl Default for Names {
    fn default() -> Self {
        Self::new()
    }
}

/// Names are ASCII letters, `_`, anything beyond ASCII and, except at the start, digits.
pub fn is_valid_name(name: &str) -> bool {
    name.bytes().next().is_some_and(starts_name) && name.bytes().all(continues_name)
}

pub(super) fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

pub(super) fn continues_name(byte: u8) -> bool {
    starts_name(byte) || byte.is_ascii_digit()
}

/// One client's variables.
#[derive(Clone, Debug)]
pub struct Variables(Vec<Variable>);

#[derive(Clone, Debug, Default)]
struct Variable {
    /// What was set, or what the text came to when an expression first read it.
    value: Option<Value>,
    is_text: bool,
    /// Its text is a string of SQL, which needs quotes where it is pasted in.
    is_a_string: bool,
    /// Outlives `is_text`, so that the next text finds its room ready.
    text: Vec<u8>,
}

impl Variables {
    /// All start undefined, the automatic ones too. Names interned later can still be set.
    pub fn new(names: &Names) -> Self {
        Self(vec![Variable::default(); names.by_slot.len()])
    }

    pub fn set(&mut self, slot: Slot, value: Value) {
        let variable = self.entry(slot);
        variable.value = Some(value);
        variable.is_text = false;
    }

    pub fn unset(&mut self, slot: Slot) {
        let variable = self.entry(slot);
        (variable.value, variable.is_text) = (None, false);
    }

    /// Stores text, which keeps its spelling even after an expression has read it as a value.
    pub fn set_text(&mut self, slot: Slot, text: &[u8]) {
        self.new_text(slot, false).extend_from_slice(text);
    }

    /// Empty, and to be filled. A string must get no quote or backslash.
    pub fn new_text(&mut self, slot: Slot, is_a_string: bool) -> &mut Vec<u8> {
        let variable = self.entry(slot);
        (variable.value, variable.is_text, variable.is_a_string) = (None, true, is_a_string);
        variable.text.clear();
        &mut variable.text
    }

    /// As [`Self::write_text`], for the simple protocol.
    pub(super) fn paste(&self, slot: Slot, out: &mut Vec<u8>) -> bool {
        let quote = self.0.get(slot.0).filter(|it| it.is_text && it.is_a_string).map(|_| b'\'');
        out.extend(quote);
        let is_defined = self.write_text(slot, out);
        out.extend(quote);
        is_defined
    }

    /// Appends the variable's text. Returns false, with nothing written, if it is undefined.
    pub fn write_text(&self, slot: Slot, out: &mut Vec<u8>) -> bool {
        self.text(slot, &mut Spelling::default()).map(|text| out.extend_from_slice(text)).is_some()
    }

    pub(super) fn text<'a>(&'a self, slot: Slot, buffer: &'a mut Spelling) -> Option<&'a [u8]> {
        let variable = self.0.get(slot.0)?;
        if variable.is_text { Some(&variable.text) } else { Some(variable.value?.spell(buffer)) }
    }

    pub(super) fn value(&mut self, slot: Slot, names: &Names) -> Result<Value, EvalError> {
        match self.0.get_mut(slot.0) {
            Some(Variable { value: Some(value), .. }) => Ok(*value),
            Some(variable) if variable.is_text => {
                variable.value = Value::from_text(&variable.text);
                variable.value.ok_or_else(|| {
                    EvalError::new(format_args!(
                        "variable {} holds {}, which is not NULL, a boolean or a number in range",
                        quoted(names.name(slot)),
                        quoted(&String::from_utf8_lossy(&variable.text)),
                    ))
                })
            }
            _ => Err(EvalError::undefined(names.name(slot))),
        }
    }

    fn entry(&mut self, slot: Slot) -> &mut Variable {
        if slot.0 >= self.0.len() {
            self.0.resize_with(slot.0 + 1, Variable::default);
        }
        &mut self.0[slot.0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_automatic_variables_have_their_fixed_slots() {
        let names = Names::new();
        let slots = [Names::CLIENT_ID, Names::SCALE, Names::RANDOM_SEED, Names::DEFAULT_SEED];
        assert_eq!(slots.map(|slot| names.name(slot)), ["client_id", "scale", "random_seed", "default_seed"]);
        assert_eq!(names.find("Scale"), None);
    }

    #[test]
    fn a_name_has_no_punctuation_and_no_leading_digit() {
        assert!(["a", "_1", "größe"].into_iter().all(is_valid_name));
        assert!(!["", "1a", "?column?", "a b"].into_iter().any(is_valid_name));
    }

    #[test]
    fn text_keeps_its_spelling_until_it_is_replaced() {
        let names = Names::new();
        let mut variables = Variables::new(&names);
        let mut out = Vec::new();
        variables.set_text(Names::SCALE, b"007");
        assert_eq!(variables.value(Names::SCALE, &names), Ok(Value::Int(7)));
        variables.write_text(Names::SCALE, &mut out);
        variables.set(Names::SCALE, Value::Null);
        variables.write_text(Names::SCALE, &mut out);
        assert_eq!(out, b"007NULL");
        variables.set_text(Names::SCALE, b"many");
        assert_eq!(
            variables.value(Names::SCALE, &names).unwrap_err().to_string(),
            r#"variable "scale" holds "many", which is not NULL, a boolean or a number in range"#
        );
    }

    #[test]
    fn a_name_interned_late_is_undefined_until_it_is_set() {
        let mut names = Names::new();
        let mut variables = Variables::new(&names);
        let late = names.intern("late");
        let mut out = Vec::new();
        assert!(!variables.write_text(late, &mut out));
        variables.set(late, Value::Int(-1));
        assert!(variables.write_text(late, &mut out));
        assert_eq!(out, b"-1");
    }
}
