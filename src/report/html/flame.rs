//! A side's profile as a flame graph, coloured by how it differs from the baseline's.

use crate::analysis::{Analysis, JudgedCase, Scaled};
use anyhow::{Context, Result};
use inferno::flamegraph::color::{BackgroundColor, Color, StrokeColor};
use inferno::flamegraph::{self, Options};
use std::collections::BTreeMap;

pub const WIDTH: usize = 1060;
/// Of the whole width, in percent.
const NARROWEST: f64 = 0.15;

pub struct Flame {
    pub caption: String,
    /// It has no script, and goes into a frame of its own, since its styles would reach the charts.
    pub svg: String,
    pub height: usize,
}

pub fn of_case(analysis: &Analysis, case: &JudgedCase) -> Result<Vec<Flame>> {
    let sides = &analysis.run.header.experiment.sides;
    let mut flames = Vec::new();
    for (side, named) in sides.iter().enumerate().skip(usize::from(sides.len() > 1)) {
        let Some((baseline, own)) = case.profile(0).zip(case.profile(side)) else { continue };
        let (profiles, caption) = match side {
            0 => (vec![own], format!("Where {} spends its CPU", named.name)),
            _ => (
                vec![baseline, own],
                format!(
                    "Where {} spends its CPU: red is more for each operation than on {}, and blue is less",
                    named.name, sides[0].name
                ),
            ),
        };
        let svg = draw(&profiles)?;
        let height = svg.split("height=\"").nth(1).and_then(|rest| rest.split('"').next()?.parse().ok());
        flames.push(Flame { caption, height: height.context("the flame graph has no height")?, svg });
    }
    Ok(flames)
}

fn draw(profiles: &[Scaled]) -> Result<String> {
    // Counts must be whole numbers, and a quick operation's samples are fractions of a nanosecond.
    let is_quick = profiles.iter().any(|scaled| scaled.micros_per_sample < 0.1);
    let (per_micro, shown_in) = if is_quick { (1e6, "ns") } else { (1e3, "µs") };
    let mut stacks: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (index, scaled) in profiles.iter().enumerate() {
        for (stack, samples) in &scaled.profile.stacks {
            stacks.entry(stack).or_insert(vec![0; profiles.len()])[index] =
                (*samples as f64 * scaled.micros_per_sample * per_micro) as u64;
        }
    }
    let lines = Vec::from_iter(stacks.iter().map(|(stack, times)| {
        format!("{stack}{}", String::from_iter(times.iter().map(|time| format!(" {time}"))))
    }));
    let mut options = Options::default();
    (options.title, options.count_name, options.factor) =
        (String::new(), format!("{shown_in} per operation"), 1e-3);
    (options.image_width, options.min_width, options.no_javascript, options.deterministic) =
        (Some(WIDTH), NARROWEST, true, true);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.stroke_color = StrokeColor::Color(Color { r: 200, g: 200, b: 200 });
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8(svg)?;
    Ok(svg[svg.find("<svg").context("the flame graph is empty")?..].to_owned())
}
