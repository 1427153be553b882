//! Passwords reach no output, store or process list.
