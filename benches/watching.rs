//! What sampling costs: one build against itself, with sampling off on the baseline. It takes 9 minutes.

mod common;

use anyhow::Result;
use common::{VERSION, compare};

fn main() -> Result<()> {
    let unwatched = format!("{VERSION} --sampling=off");
    for clients in ["1", "4", "64"] {
        let outcome = compare(&[&unwatched, VERSION, "-c", clients, "--budget", "3m", "--precision", "0"])?;
        println!("{clients} clients: {outcome}");
    }
    Ok(())
}
