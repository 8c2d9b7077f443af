//! Line plots as SVG.

use std::fs;
use std::path::Path;

use plotters::prelude::*;

use crate::statistics::Estimate;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(0, 0, 0),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(140, 140, 140),
];

/// A labelled curve, drawn with a band of one standard error.
pub struct Curve {
    /// Its name in the legend.
    pub label: String,
    /// Its points, from left to right.
    pub points: Vec<(f64, Estimate)>,
}

/// Draws the curves to an SVG file. `axes` names the horizontal axis, then the vertical one.
pub fn lines(path: &Path, title: &str, axes: [&str; 2], curves: &[Curve]) -> anyhow::Result<()> {
    let span = |values: Vec<f64>| {
        let (low, high) =
            values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        low..high.max(low + 1e-9)
    };
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let across = span(points().map(|(x, _)| *x).collect());
    let up = span(points().flat_map(|(_, y)| [y.mean - y.error, y.mean + y.error]).collect());

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let area = SVGBackend::new(path, (900, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let (panel, legend) = area.split_horizontally(640);
    let mut chart = ChartBuilder::on(&panel)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(across, up)?;
    let plain = |value: &f64| ((value * 1e6).round() / 1e6).to_string();
    (chart.configure_mesh().x_desc(axes[0]).y_desc(axes[1]).max_light_lines(0))
        .x_label_formatter(&plain)
        .y_label_formatter(&plain)
        .label_style(("sans-serif", 15))
        .draw()?;
    for ((curve, &colour), top) in curves.iter().zip(COLOURS.iter().cycle()).zip((56..).step_by(24)) {
        let edge = |side: f64| curve.points.iter().map(move |(x, y)| (*x, y.mean + side * y.error));
        chart.draw_series([Polygon::new(edge(1.0).chain(edge(-1.0).rev()).collect::<Vec<_>>(), colour.mix(0.15))])?;
        chart.draw_series(LineSeries::new(edge(0.0), colour.stroke_width(2)))?;
        legend.draw(&PathElement::new([(0, top + 6), (18, top + 6)], colour.stroke_width(2)))?;
        legend.draw(&Text::new(&*curve.label, (26, top), ("sans-serif", 15)))?;
    }
    Ok(area.present()?)
}
