//! Draws panels of curves on linear axes.

use std::io::{self, Write};

use super::canvas::{Alignment, Canvas, Colour, GRID, PAPER};
use super::scale::Scale;

const PANELS_IN_A_ROW: usize = 2;
// Lengths in pixels.
const SIZE: [usize; 2] = [560, 320];
const TICK: usize = 5;
const LINE: usize = 20;
const TITLE_HEIGHT: usize = 2 * LINE;
const BELOW_PLOT: usize = 3 * LINE;
const STROKE: usize = 2;
const DOT: usize = 6;
const SWATCH: [usize; 2] = [20, 4];
const LEAST_TICK_GAPS: [usize; 2] = [64, 36];
/// The part of the range that is left clear above and below the curves.
const MARGIN: f64 = 0.04;
const PALETTE: [colorous::Color; 10] = colorous::CATEGORY10;
/// That of any further curves, which go behind the rest. The legend only counts them.
const FAINT: Colour = [200; 3];

/// One pair of axes.
pub struct Panel {
    pub x_label: String,
    pub y_label: String,
    pub curves: Vec<Curve>,
}

/// Points that are joined in order. One that is not finite leaves a gap.
pub struct Curve {
    pub name: String,
    pub points: Vec<[f64; 2]>,
}

/// Writes a picture of `panels`, two in a row. Every point is drawn, so no spike is lost.
pub fn write_png(out: impl Write, title: &str, panels: &[Panel]) -> io::Result<()> {
    let plots: Vec<_> = panels.iter().map(Plot::new).collect();
    // All panels get the widest margins, so that they line up.
    let widest = |axis: usize| plots.iter().map(|plot| widest_label(&plot.ticks[axis])).max().unwrap_or(0);
    let right = (widest(0) / 2 + TICK).max(LINE);
    let left = (widest(1) + 4 * TICK).max(right);
    let above = |row: &[Plot]| LINE * (1 + row.iter().map(|plot| plot.legend.len()).max().unwrap_or(0)) + TICK;
    let (rows, across) = (plots.chunks(PANELS_IN_A_ROW), left + SIZE[0] + right);

    let width = (across * plots.len().min(PANELS_IN_A_ROW)).max(Canvas::text_width(title) + 2 * LINE);
    let height = TITLE_HEIGHT + rows.clone().map(|row| above(row) + SIZE[1] + BELOW_PLOT).sum::<usize>();
    let (mut canvas, mut top) = (Canvas::new(width, height), TITLE_HEIGHT);
    canvas.text(title, [width / 2, TITLE_HEIGHT / 2], Alignment::Center);
    for row in rows {
        top += above(row);
        for (column, plot) in row.iter().enumerate() {
            plot.draw(&mut canvas, [column * across + left, top]);
        }
        top += SIZE[1] + BELOW_PLOT;
    }
    canvas.write_png(out)
}

/// A panel, with its axes and legend worked out.
struct Plot<'a> {
    panel: &'a Panel,
    scales: [Scale; 2],
    /// There are none if there is no point to show.
    ticks: [Vec<(f64, String)>; 2],
    legend: Vec<Vec<Key>>,
}

/// An entry in a line of the legend.
struct Key {
    left: usize,
    colour: Colour,
    name: String,
}

impl<'a> Plot<'a> {
    fn new(panel: &'a Panel) -> Self {
        let points = || panel.curves.iter().flat_map(|curve| &curve.points).filter(|point| is_finite(point));
        let [x, y] = [0, 1].map(|axis| Scale::spanning(points().map(|point| point[axis])));
        let scales = [x, y.widened(MARGIN)];
        let ticks = [0, 1].map(|axis| points().next().map_or(Vec::new(), |_| ticks(&scales[axis], axis)));
        Self { panel, scales, ticks, legend: legend(&panel.curves) }
    }

    /// `corner` is the top left of the frame's inside.
    fn draw(&self, canvas: &mut Canvas, corner @ [left, top]: [usize; 2]) {
        let [width, height] = SIZE;
        canvas.paint_framed(corner, SIZE, |_, _| PAPER);
        canvas.text(&self.panel.x_label, [left + width / 2, top + height + 2 * LINE], Alignment::Center);
        let line_above = |lines: usize| top - TICK + LINE / 2 - lines * LINE;
        canvas.text(&self.panel.y_label, [left, line_above(self.legend.len() + 1)], Alignment::Left);
        for (line, keys) in self.legend.iter().enumerate() {
            let y = line_above(self.legend.len() - line);
            for key in keys {
                canvas.paint([left + key.left, y - SWATCH[1] / 2], SWATCH, |_, _| key.colour);
                canvas.text(&key.name, [left + key.left + SWATCH[0] + TICK, y], Alignment::Left);
            }
        }
        for (fraction, label) in &self.ticks[0] {
            let x = left + pixel(*fraction, 0);
            canvas.paint([x, top], [1, height], |_, _| GRID);
            canvas.ink([x, top + height], [1, TICK]);
            canvas.text(label, [x, top + height + LINE], Alignment::Center);
        }
        for (fraction, label) in &self.ticks[1] {
            let y = top + pixel(*fraction, 1);
            canvas.paint([left, y], [width, 1], |_, _| GRID);
            canvas.ink([left - TICK, y], [TICK, 1]);
            canvas.text(label, [left - 2 * TICK, y], Alignment::Right);
        }
        if self.ticks[0].is_empty() {
            canvas.text("no values", [left + width / 2, top + height / 2], Alignment::Center);
        }
        let curves = self.panel.curves.iter().enumerate();
        for (number, curve) in curves.clone().skip(PALETTE.len()).chain(curves.take(PALETTE.len())) {
            self.trace(canvas, corner, curve, colour(number));
        }
    }

    fn trace(&self, canvas: &mut Canvas, [left, top]: [usize; 2], curve: &Curve, colour: Colour) {
        let place = |point: &[f64; 2]| [0, 1].map(|axis| pixel(self.scales[axis].fraction(point[axis]), axis));
        let mut stamp = |[x, y]: [usize; 2], size: usize| {
            canvas.paint([left + x - size / 2, top + y - size / 2], [size; 2], |_, _| colour);
        };
        for run in curve.points.split(|point| !is_finite(point)) {
            let Some(start) = run.first().map(place) else { continue };
            let (mut from, mut has_moved) = (start, false);
            // The rows drawn in the current column, which spares most of the work on millions of points.
            let mut covered = [start[1]; 2];
            for to in run.iter().map(place) {
                if to[0] != from[0] {
                    line(from, to).for_each(|point| stamp(point, STROKE));
                    covered = [to[1]; 2];
                } else if !(covered[0]..=covered[1]).contains(&to[1]) {
                    line(from, to).for_each(|point| stamp(point, STROKE));
                    covered = [covered[0].min(to[1]), covered[1].max(to[1])];
                }
                (from, has_moved) = (to, has_moved || to != start);
            }
            if !has_moved {
                stamp(start, DOT);
            }
        }
    }
}

fn is_finite(point: &[f64; 2]) -> bool {
    point.iter().all(|value| value.is_finite())
}

fn colour(number: usize) -> Colour {
    PALETTE.get(number).map_or(FAINT, |colour| colour.as_array())
}

/// How far from the left or the top a fraction of an axis lies.
fn pixel(fraction: f64, axis: usize) -> usize {
    let fraction = if axis == 0 { fraction } else { 1.0 - fraction };
    (fraction.clamp(0.0, 1.0) * (SIZE[axis] - 1) as f64).round() as usize
}

/// The pixels from one to another.
fn line(from: [usize; 2], to: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    let steps = from[0].abs_diff(to[0]).max(from[1].abs_diff(to[1])).max(1);
    (0..=steps).map(move |step| [0, 1].map(|axis| (from[axis] * (steps - step) + to[axis] * step + steps / 2) / steps))
}

fn ticks(scale: &Scale, axis: usize) -> Vec<(f64, String)> {
    let at_least = |pixels: usize| scale.round_ticks(pixels.max(LEAST_TICK_GAPS[axis]) as f64 / SIZE[axis] as f64);
    // Labels that lie side by side need room for their length.
    at_least(if axis == 0 { widest_label(&at_least(0)) + LINE } else { 0 })
}

fn widest_label(ticks: &[(f64, String)]) -> usize {
    ticks.iter().map(|(_, label)| Canvas::text_width(label)).max().unwrap_or(0)
}

/// Lines of keys, which go above the frame so that they hide nothing.
fn legend(curves: &[Curve]) -> Vec<Vec<Key>> {
    if curves.len() < 2 {
        return Vec::new();
    }
    let named =
        curves.iter().take(PALETTE.len()).enumerate().map(|(number, curve)| (colour(number), curve.name.clone()));
    let others = (curves.len() > PALETTE.len()).then(|| (FAINT, format!("{} more", curves.len() - PALETTE.len())));
    let (mut lines, mut left) = (Vec::<Vec<Key>>::new(), 0);
    for (colour, name) in named.chain(others) {
        let width = SWATCH[0] + TICK + Canvas::text_width(&name);
        match lines.last_mut() {
            Some(line) if left + width <= SIZE[0] => line.push(Key { left, colour, name }),
            _ => {
                left = 0;
                lines.push(vec![Key { left, colour, name }]);
            }
        }
        left += width + LINE;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pixels have the first curve's colour.
    fn coloured(points: &[[f64; 2]]) -> usize {
        let curves = vec![Curve { name: "a".into(), points: points.into() }];
        let mut file = Vec::new();
        write_png(&mut file, "title", &[Panel { x_label: "x".into(), y_label: "y".into(), curves }]).unwrap();
        let mut reader = png::Decoder::new(io::Cursor::new(file)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        pixels.chunks(3).filter(|pixel| *pixel == colour(0)).count()
    }

    #[test]
    fn lone_points_are_dots_and_gaps_are_not_bridged() {
        assert_eq!(coloured(&[]), 0);
        assert_eq!(coloured(&[[0.0, 0.0]]), DOT * DOT);
        assert_eq!(coloured(&[[0.0, f64::MIN], [1.0, f64::NAN], [2.0, f64::MAX], [f64::INFINITY, 0.0]]), 2 * DOT * DOT);
        write_png(io::sink(), "", &[]).unwrap();
    }

    #[test]
    fn one_spike_among_many_points_is_drawn() {
        let mut points: Vec<_> = (0..20_000).map(|step| [f64::from(step), 5.0]).collect();
        let flat = coloured(&points);
        points[12_345][1] += 1e-12;
        assert!(coloured(&points) > flat + SIZE[1]);
    }
}
