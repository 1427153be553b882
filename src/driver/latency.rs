//! Latencies in an HDR histogram: fixed memory, three significant digits, mergeable.

use anyhow::Result;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use std::time::Duration;

/// In nanoseconds. Anything slower counts as a day.
const LONGEST: u64 = 86_400 * 1_000_000_000;

#[derive(Clone, Debug)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Self> {
        Ok(Latencies(Histogram::new_with_bounds(8, LONGEST, 3)?))
    }

    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }

    pub fn add(&mut self, other: &Latencies) -> Result<()> {
        Ok(self.0.add(&other.0)?)
    }

    pub fn clear(&mut self) {
        self.0.reset();
    }

    /// None if nothing was recorded.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_nanos(self.0.value_at_quantile(quantile)))
    }

    /// HdrHistogram's own compressed format, which its other implementations read too.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        Ok(Latencies(Deserializer::new().deserialize(&mut bytes)?))
    }
}
