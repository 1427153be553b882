//! A scratch server connects to nothing.
