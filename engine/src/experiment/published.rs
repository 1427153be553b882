//! What someone else measured, for a report to show beside its own figures.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The study that this experiment repeats.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Published {
    /// Who published it, and when.
    pub source: String,
    /// What it ran on.
    pub hardware: String,
    /// How it differs from this experiment, or anything else that a reader needs.
    pub note: Option<String>,
    /// With fewer CPUs than this, the report says that the machine cannot show the effect.
    pub needs_cpus: Option<usize>,
    #[serde(default)]
    pub figures: Vec<PublishedFigures>,
}

/// One line of a published table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Figures")]
pub struct PublishedFigures {
    /// What the study calls it. If a side has this name, its results stand beside these.
    pub side: String,
    /// The side that stands in for it, if that has another name.
    pub beside: Option<String>,
    /// A workload's name, if there are several.
    pub workload: Option<String>,
    /// For rows and pages.
    pub catalog: Option<String>,
    pub unit: Unit,
    /// The swept value that tells the figures apart, such as "clients". Without it, there is one figure,
    /// which goes with the workload's last case.
    pub over: Option<String>,
    /// That value for each figure.
    #[serde(default)]
    pub at: Vec<f64>,
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Operations a second.
    Rate,
    /// For one operation.
    Seconds,
    /// Speed over the baseline's.
    Ratio,
    /// Of a soak's growth in memory.
    BytesPerOperation,
    /// What one run of some DDL adds to a catalog.
    Rows,
    /// What that catalog grows by. It goes with `over = "times"`.
    Pages,
}
