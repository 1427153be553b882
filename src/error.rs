//! The one distinction that callers make between errors: the user's input, or anything else.

/// The user can cure this by changing the command or a file, and nothing was measured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// An `anyhow::Error` that holds a [`BadInput`], from `format!` arguments.
#[macro_export]
macro_rules! bad_input {
    ($($arguments:tt)*) => {
        anyhow::Error::new($crate::error::BadInput(format!($($arguments)*)))
    };
}
