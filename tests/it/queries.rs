//! What an upgrade check may and may not conclude.
