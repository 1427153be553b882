//! Latencies in an HDR histogram: fixed memory, three significant digits, mergeable.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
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

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn mean_micros(&self) -> f64 {
        self.0.mean() / 1e3
    }

    /// None if nothing was recorded.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_nanos(self.0.value_at_quantile(quantile)))
    }

    /// None too for one that nothing lies beyond, since it would only repeat the maximum.
    pub fn percentile_micros(&self, percent: f64) -> Option<f64> {
        let is_known = percent == 100.0 || self.0.len() as f64 * (100.0 - percent) >= 100.0;
        self.quantile(percent / 100.0).filter(|_| is_known).map(|time| time.as_secs_f64() * 1e6)
    }

    /// For JSON.
    pub fn to_text(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.to_bytes()?))
    }

    pub fn from_text(text: &str) -> Result<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(text)?)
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
