//! The size of the built-in data. Only one suite takes a fraction.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

const THOUSAND: u64 = 1000;

/// In thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scale(u64);

impl Scale {
    pub fn of(value: f64) -> Self {
        Scale((value * THOUSAND as f64).round() as u64)
    }

    pub fn value(self) -> f64 {
        self.0 as f64 / THOUSAND as f64
    }

    /// None for a fraction.
    pub fn whole(self) -> Option<u32> {
        self.0.is_multiple_of(THOUSAND).then_some((self.0 / THOUSAND) as u32)
    }
}

impl FromStr for Scale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // With three decimals, 1.000 could be a thousand.
        let is_plain = |_: &f64| text.trim().split_once('.').is_none_or(|(_, decimals)| decimals.len() <= 2);
        let value = text.trim().parse().ok().filter(|value| (0.01..=1e7).contains(value)).filter(is_plain);
        value.map(Scale::of).ok_or_else(|| {
            "give a whole number from 1 to 10000000, or for tpch-like one such as 0.25".to_owned()
        })
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value().fmt(f)
    }
}

impl Serialize for Scale {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.whole() {
            Some(whole) => to.serialize_u32(whole),
            None => to.serialize_f64(self.value()),
        }
    }
}

impl<'a> Deserialize<'a> for Scale {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        f64::deserialize(from).map(Scale::of)
    }
}
