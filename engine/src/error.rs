//! The one distinction that callers make between errors: the user's input, or anything else.

/// The user can cure this by changing the command or a file, and nothing was measured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Goes through all of them, and tells every failure at once. That is bad input only if each of them is.
pub fn all_of(outcomes: impl IntoIterator<Item = anyhow::Result<()>>) -> anyhow::Result<()> {
    const MOST_TOLD: usize = 20;
    let mut errors = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    if errors.len() <= 1 {
        return errors.pop().map_or(Ok(()), Err);
    }
    let mut lines = Vec::from_iter(errors.iter().take(MOST_TOLD).map(|error| format!("{error:#}")));
    lines.extend((errors.len() > MOST_TOLD).then(|| format!("and {} more", errors.len() - MOST_TOLD)));
    match errors.iter().all(anyhow::Error::is::<BadInput>) {
        true => Err(BadInput(lines.join("\n")).into()),
        false => Err(anyhow::anyhow!(lines.join("\n"))),
    }
}

/// An `anyhow::Error` that holds a [`BadInput`], from `format!` arguments.
#[macro_export]
macro_rules! bad_input {
    ($($arguments:tt)*) => {
        anyhow::Error::new($crate::error::BadInput(format!($($arguments)*)))
    };
}
