//! How the sides share the machine in a round. No other file matches on a schedule, and it cannot be compared, so a
//! new one has to say all that it does here.

use std::str::FromStr;

#[derive(Clone, Copy, Debug)]
pub enum Schedule {
    /// All servers run, and take turns in short slices.
    Sliced,
    /// One server runs at a time, for one unbroken measurement.
    Whole,
}

impl Schedule {
    pub fn sliced_if(is_valid: bool) -> Self {
        if is_valid { Schedule::Sliced } else { Schedule::Whole }
    }

    pub fn name(self) -> &'static str {
        match self {
            Schedule::Sliced => "sliced",
            Schedule::Whole => "whole",
        }
    }

    /// Of `sides`, how many have their servers running at the same time.
    pub fn running_together(self, sides: usize) -> usize {
        match self {
            Schedule::Sliced => sides,
            Schedule::Whole => 1,
        }
    }

    /// Whether a side's measurement is one slice, in which its clients never stop.
    pub fn is_unbroken(self) -> bool {
        match self {
            Schedule::Sliced => false,
            Schedule::Whole => true,
        }
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named =
            [Schedule::Sliced, Schedule::Whole].into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        named.ok_or_else(|| "choose auto, sliced or whole".to_owned())
    }
}
