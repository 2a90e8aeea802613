//! Draws a plane of a field, with axes and a colour bar.

use ndarray::Array2;

use super::canvas::{Alignment, Canvas, Colour};
use super::scale::{Scale, index_ticks};

// Lengths in pixels.
const LONG_SIDE: f64 = 768.0;
/// A thinner plane is stretched to this, so that it stays readable.
const SHORTEST_SIDE: f64 = 160.0;
const TOP: usize = 64;
const BOTTOM: usize = 56;
const PAD: usize = 12;
const TICK: usize = 5;
const BAR_WIDTH: usize = 20;
/// The least distance between two labels, one above the other.
const LABEL_PITCH: usize = 24;

/// One direction of the plane.
#[derive(Clone, Debug)]
pub struct Axis {
    pub name: &'static str,
    /// Points of the field along it.
    pub points: usize,
    /// Points from one sample to the next.
    pub step: usize,
    /// The distance between points, which sets the picture's proportions.
    pub spacing: f64,
}

impl Axis {
    /// The sample under `pixel`, on a side of `pixels`.
    fn sample_at(&self, pixel: usize, pixels: usize) -> usize {
        let point = (pixel as f64 + 0.5) / pixels as f64 * self.points as f64;
        (point as usize).min(self.points - 1) / self.step
    }

    /// The pixel at the centre of `point`.
    fn pixel_at(&self, point: usize, pixels: usize) -> usize {
        ((point as f64 + 0.5) / self.points as f64 * pixels as f64) as usize
    }

    fn label_width(&self) -> usize {
        Canvas::text_width(&(self.points - 1).to_string())
    }
}

/// A plane to draw, with its first row at the top.
#[derive(Debug)]
pub struct HeatMap {
    pub title: String,
    /// What the colours stand for.
    pub quantity: &'static str,
    pub down: Axis,
    pub across: Axis,
    pub samples: Array2<f64>,
}

impl HeatMap {
    /// The finished picture.
    pub fn draw(&self) -> Canvas {
        let size @ [width, height] = self.plot_size();
        let scale = Scale::spanning(self.samples.iter().copied());
        let bar_ticks = scale.ticks((LABEL_PITCH as f64 / height as f64).max(0.05));
        let label_widths = bar_ticks.iter().map(|(_, label)| Canvas::text_width(label));

        let margin = self.down.label_width().max(Canvas::text_width(self.down.name));
        let left = PAD + margin + 2 * TICK;
        let bar_left = left + width + 2 * PAD;
        let labels_left = bar_left + BAR_WIDTH + 2 * TICK;
        let right = labels_left + label_widths.max().unwrap_or(0);
        let right = right.max(left + Canvas::text_width(&self.title)).max(bar_left + Canvas::text_width(self.quantity));
        let mut canvas = Canvas::new(right + PAD, TOP + height + BOTTOM);

        canvas.text(&self.title, [left, 20], Alignment::Left);
        canvas.paint_framed([left, TOP], size, |x, y| {
            let at = [self.down.sample_at(y, height), self.across.sample_at(x, width)];
            colour(scale.fraction(self.samples[at]))
        });
        self.draw_axes(&mut canvas, left, size);

        canvas.text(self.quantity, [bar_left, TOP - 20], Alignment::Left);
        let last_row = (height - 1) as f64;
        canvas.paint_framed([bar_left, TOP], [BAR_WIDTH, height], |_, y| {
            colour(if scale.is_constant() { 0.5 } else { 1.0 - y as f64 / last_row })
        });
        for (fraction, label) in bar_ticks {
            let y = TOP + ((1.0 - fraction) * last_row).round() as usize;
            canvas.ink([bar_left + BAR_WIDTH, y], [TICK, 1]);
            canvas.text(&label, [labels_left, y], Alignment::Left);
        }
        canvas
    }

    /// Width and height, in the plane's true proportions where those are readable.
    fn plot_size(&self) -> [usize; 2] {
        let (across, down) = (&self.across, &self.down);
        let aspect = across.points as f64 / down.points as f64 * (across.spacing / down.spacing);
        [aspect, aspect.recip()].map(|ratio| (LONG_SIDE * ratio).clamp(SHORTEST_SIDE, LONG_SIDE).round() as usize)
    }

    fn draw_axes(&self, canvas: &mut Canvas, left: usize, [width, height]: [usize; 2]) {
        let labels_right = left - 2 * TICK;
        canvas.text(self.down.name, [labels_right, TOP - 20], Alignment::Right);
        for point in index_ticks(self.down.points, height / (3 * LABEL_PITCH)) {
            let y = TOP + self.down.pixel_at(point, height);
            canvas.ink([left - TICK, y], [TICK, 1]);
            canvas.text(&point.to_string(), [labels_right, y], Alignment::Right);
        }

        let bottom = TOP + height;
        canvas.text(self.across.name, [left + width / 2, bottom + 38], Alignment::Center);
        let pitch = self.across.label_width() + 2 * LABEL_PITCH;
        for point in index_ticks(self.across.points, width / pitch) {
            let x = left + self.across.pixel_at(point, width);
            canvas.ink([x, bottom], [1, TICK]);
            canvas.text(&point.to_string(), [x, bottom + 16], Alignment::Center);
        }
    }
}

/// Inferno rises steadily in lightness, so it survives grey print and colour blindness.
fn colour(fraction: f64) -> Colour {
    if fraction.is_finite() { colorous::INFERNO.eval_continuous(fraction).into_array() } else { [128; 3] }
}
