//! How charts look. Each side has a marker and a dash of its own, so colour is never the only signal.

use plotly::common::{
    Anchor, DashType, Fill, Font, HoverInfo, Line, Marker, MarkerSymbol, Mode, Orientation,
};
use plotly::configuration::DisplayModeBar;
use plotly::layout::{Axis, AxisType, HoverMode, Legend, Margin, RangeMode};
use plotly::{Configuration, Layout, Plot, Scatter};

/// Okabe and Ito's palette, which suits colour-blind readers, with its yellow darkened. page.js has the colours' dark twins.
const COLOURS: [&str; 8] =
    ["#444444", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c7a00"];
const SYMBOLS: [MarkerSymbol; 9] = [
    MarkerSymbol::Circle,
    MarkerSymbol::Square,
    MarkerSymbol::Diamond,
    MarkerSymbol::TriangleUp,
    MarkerSymbol::X,
    MarkerSymbol::Star,
    MarkerSymbol::TriangleDown,
    MarkerSymbol::Cross,
    MarkerSymbol::Hourglass,
];
const DASHES: [DashType; 5] =
    [DashType::Solid, DashType::Dash, DashType::Dot, DashType::DashDot, DashType::LongDash];
const LONGEST_LABEL: usize = 34;
/// On a longer line, markers would hide it.
const MOST_MARKERS: usize = 16;

pub struct Chart {
    pub caption: String,
    /// For the charting script.
    pub json: String,
    pub height: usize,
}

/// One side's line.
pub struct ChartSeries {
    pub side: usize,
    pub name: String,
    pub points: Vec<Dot>,
}

pub struct Dot {
    pub x: f64,
    pub y: f64,
    /// The band's edges.
    pub range: Option<(f64, f64)>,
    pub hover: String,
}

/// Marks along the foot of a chart.
pub struct ChartEvent {
    pub name: &'static str,
    pub side: usize,
    pub places: Vec<f64>,
}

/// The charting script takes tags in its labels as formatting and links.
pub fn label(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Cut in the middle, since names that begin alike tend to differ at the end.
pub fn short_label(text: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    match characters.len().checked_sub(LONGEST_LABEL) {
        Some(excess @ 1..) => {
            let (start, rest) = characters.split_at(LONGEST_LABEL / 2);
            label(&String::from_iter(start.iter().chain(&['…']).chain(&rest[excess + 1..])))
        }
        _ => label(text),
    }
}

pub fn colour(side: usize) -> &'static str {
    COLOURS[side % COLOURS.len()]
}

pub fn marker(side: usize) -> Marker {
    Marker::new().color(colour(side)).symbol(SYMBOLS[side % SYMBOLS.len()].clone()).size(8)
}

pub fn axis(title: &str) -> Axis {
    Axis::new().title(label(title)).grid_color("#e6e6e6").zero_line(false)
}

/// So that the heights of lines can be compared.
pub fn axis_from_zero(title: &str) -> Axis {
    axis(title).range_mode(RangeMode::ToZero)
}

/// Logarithmic, with ticks at round values around `values`. The charting script's own would crowd each other.
pub fn log_axis(title: &str, values: impl Iterator<Item = f64>, show: impl Fn(f64) -> String) -> Axis {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN_POSITIVE), |(low, high), value| (low.min(value), high.max(value)));
    let steps: &[f64] = match high / low {
        ..5.0 => &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0],
        ..1000.0 => &[1.0, 2.0, 5.0],
        _ => &[1.0],
    };
    let ticks = (-9..9).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    let ticks = Vec::from_iter(ticks.filter(|tick| (low / 2.5..high * 2.5).contains(tick)));
    let shown = [low / 1.25, high * 1.25].map(f64::log10);
    let axis = axis(title)
        .type_(AxisType::Log)
        .tick_text(ticks.iter().map(|tick| show(*tick)).collect())
        .tick_values(ticks);
    axis.range(shown.to_vec())
}

/// Logarithmic, for ratios of speeds from `low` to `high`.
pub fn axis_of_factors(title: &str, [low, high]: [f64; 2]) -> Axis {
    const MOST_GAPS: f64 = 5.0;
    let gap = (high / low).powf(1.0 / MOST_GAPS);
    let round = [1.2, 1.5, 2.0, 3.0]
        .into_iter()
        .chain((0..9).flat_map(|power| [5.0, 10.0, 20.0].map(|it| it * 10f64.powi(power))));
    let (mut ticks, mut last) = (vec![(1.0, "same".to_owned())], 1.0);
    for factor in round {
        if factor >= last * gap {
            let shown = crate::words::whole(factor).replace(".20", ".2").replace(".50", ".5");
            ticks.extend([
                (factor, format!("{shown}×<br>as fast")),
                (factor.recip(), format!("{shown}×<br>as long")),
            ]);
            last = factor;
        }
    }
    let (places, texts) = ticks.into_iter().unzip();
    let axis = axis(title).type_(AxisType::Log).auto_margin(true).tick_values(places).tick_text(texts);
    axis.range([low / 1.15, high * 1.15].map(f64::log10).to_vec())
}

/// For points at 0, 1, 2 and so on.
pub fn axis_of_labels(title: &str, labels: &[String]) -> Axis {
    let places = (0..labels.len()).map(|place| place as f64).collect();
    axis(title)
        .auto_margin(true)
        .tick_values(places)
        .tick_text(labels.iter().map(|text| short_label(text)).collect())
}

pub fn layout(x: Axis, y: Axis) -> Layout {
    let legend = Legend::new().orientation(Orientation::Horizontal).x(0.0).y(1.04).y_anchor(Anchor::Bottom);
    Layout::new()
        .x_axis(x)
        .y_axis(y.auto_margin(true))
        .legend(legend)
        .show_legend(true)
        .hover_mode(HoverMode::Closest)
        .paper_background_color("#ffffff")
        .plot_background_color("#ffffff")
        .font(Font::new().family("system-ui, sans-serif").size(12).color("#222222"))
        // Room for the numbers at the ends of the x axis. Margins that followed them would move them, without end.
        .margin(Margin::new().left(28).right(28).top(30).bottom(56))
}

/// None if there is nothing to draw.
pub fn lines(caption: String, all: Vec<ChartSeries>, layout: Layout) -> Option<Chart> {
    lines_with_events(caption, all, Vec::new(), layout)
}

pub fn lines_with_events(
    caption: String,
    all: Vec<ChartSeries>,
    events: Vec<ChartEvent>,
    layout: Layout,
) -> Option<Chart> {
    let all = Vec::from_iter(all.into_iter().filter(|series| !series.points.is_empty()));
    let (mut plot, mut named) = (Plot::new(), Vec::new());
    for ChartSeries { side, points, .. } in &all {
        let edges = Vec::from_iter(points.iter().filter_map(|dot| Some((dot.x, dot.range?))));
        let (x, y) = edges
            .iter()
            .map(|(x, (low, _))| (*x, *low))
            .chain(edges.iter().rev().map(|(x, (_, high))| (*x, *high)))
            .unzip();
        let band =
            Scatter::<f64, f64>::new(x, y).mode(Mode::Lines).line(Line::new().width(0.0)).fill(Fill::ToSelf);
        let band = band.fill_color(format!("{}26", colour(*side))).hover_info(HoverInfo::Skip);
        if edges.len() > 1 {
            plot.add_trace(band.show_legend(false).legend_group(side.to_string()));
        }
    }
    for ChartSeries { side, name, points } in &all {
        let line = Line::new().color(colour(*side)).dash(DASHES[side % DASHES.len()].clone()).width(1.8);
        let hovers = points.iter().map(|dot| format!("{}<br>{}", short_label(name), label(&dot.hover)));
        let (x, y) = points.iter().map(|dot| (dot.x, dot.y)).unzip();
        let trace = Scatter::<f64, f64>::new(x, y)
            .mode(Mode::LinesMarkers)
            .line(line)
            .marker(marker(*side).max_displayed(MOST_MARKERS));
        let trace =
            trace.hover_text_array(hovers.collect()).hover_info(HoverInfo::Text).name(short_label(name));
        plot.add_trace(trace.legend_group(side.to_string()).show_legend(!named.contains(side)));
        named.extend((!named.contains(side)).then_some(*side));
    }
    let (highest, mut kinds) =
        (all.iter().flat_map(|it| &it.points).map(|dot| dot.y).fold(0.0, f64::max), Vec::new());
    for (row, ChartEvent { name, side, places }) in
        events.into_iter().filter(|event| !event.places.is_empty()).enumerate()
    {
        let symbol = match name {
            "checkpoint" => MarkerSymbol::TriangleUpOpen,
            "vacuum" => MarkerSymbol::CircleOpen,
            _ => MarkerSymbol::XOpen,
        };
        let owner = all.iter().find(|series| series.side == side).map(|series| short_label(&series.name));
        // Each has a row of its own below the zero line.
        let heights = vec![-highest * 0.05 * (row + 1) as f64; places.len()];
        let marks =
            Scatter::new(places, heights).mode(Mode::Markers).marker(marker(side).symbol(symbol)).name(name);
        let marks =
            marks.hover_text(format!("{name} on {}", owner.unwrap_or_default())).hover_info(HoverInfo::Text);
        plot.add_trace(marks.legend_group(name).show_legend(!kinds.contains(&name)));
        kinds.push(name);
    }
    (!all.is_empty()).then(|| finish(caption, plot, layout, 290 + 19 * named.len().min(12)))
}

pub fn finish(caption: String, mut plot: Plot, layout: Layout, height: usize) -> Chart {
    plot.set_configuration(Configuration::new().responsive(true).display_mode_bar(DisplayModeBar::False));
    plot.set_layout(layout);
    Chart { caption, json: plot.to_json(), height }
}
