//! Dumps in the forms that people have.
