//! A plane of a field in colour, with axes and a colour bar.

use std::io::{self, Write};

use ndarray::{Array2, ArrayView2};
use plotters::prelude::*;

use super::axis::{Axis, label};
use super::figure::{BELOW, Drawn, LINE, Plot, TITLE, beside, frame, ticks_across, ticks_up, write_png};

// Lengths in pixels.
const LONG_SIDE: f64 = 800.0;
/// A thinner plane is stretched to this, so that it stays readable.
const SHORTEST_SIDE: f64 = 50.0;
const BAR_WIDTH: i32 = 20;
const SHORTEST_BAR: i32 = 200;
/// It stands out from every colour of the map.
const OUTLINE: RGBColor = RGBColor(80, 220, 255);
const NOT_FINITE: RGBColor = RGBColor(128, 128, 128);

/// One axis of a field.
pub struct Side {
    pub name: &'static str,
    /// Where each cell starts, and then their end.
    pub faces: Vec<f64>,
    /// Points from one sample to the next.
    pub step: usize,
}

impl Side {
    /// Says where the centre of cell `index` lies.
    pub fn describe(&self, index: usize) -> String {
        let centre = 0.5 * (self.faces[index] + self.faces[index + 1]);
        format!("{} = {}", self.name, label(centre, 9, centre))
    }

    fn ends(&self) -> [f64; 2] {
        [self.faces[0], self.faces[self.faces.len() - 1]]
    }

    fn axis(&self) -> Axis {
        Axis::spanning(self.ends())
    }

    /// The middle of each of so many `pixels`.
    fn places(&self, pixels: i32) -> Vec<f64> {
        let ([first, last], share) = (self.ends(), |pixel| (f64::from(pixel) + 0.5) / f64::from(pixels));
        (0..pixels).map(|pixel| first + share(pixel) * (last - first)).collect()
    }

    /// The sample under each.
    fn samples(&self, pixels: i32) -> Vec<usize> {
        let inner = &self.faces[1..self.faces.len() - 1];
        self.places(pixels).into_iter().map(|place| inner.partition_point(|&face| face <= place) / self.step).collect()
    }
}

/// A plane to draw.
pub struct HeatMap<'a> {
    pub title: String,
    /// What the colours stand for.
    pub quantity: &'a str,
    pub vertical: Side,
    pub horizontal: Side,
    /// Whether the first row is at the top, so that the vertical axis runs down.
    pub runs_down: bool,
    /// Indexed by `[vertical, horizontal]`.
    pub samples: ArrayView2<'a, f64>,
}

impl HeatMap<'_> {
    /// The pixels across and up that would show it to scale.
    fn to_scale(&self) -> [f64; 2] {
        let [across, up] = [&self.horizontal, &self.vertical].map(Side::ends).map(|[first, last]| last - first);
        [across / up, up / across].map(|ratio| (LONG_SIDE * ratio.min(1.0)).round())
    }

    fn size(&self) -> [i32; 2] {
        self.to_scale().map(|side| side.max(SHORTEST_SIDE) as i32)
    }

    /// The middle of each pixel along the vertical axis, and along the horizontal one.
    pub fn places(&self) -> [Vec<f64>; 2] {
        let [width, height] = self.size();
        [self.vertical.places(height), self.horizontal.places(width)]
    }

    /// Writes the picture, with a line wherever the `regions` of two of its [places](Self::places) differ.
    ///
    /// Its title also says if the plane is sampled or stretched.
    pub fn write_png(&self, out: impl Write, regions: Option<Array2<u16>>) -> io::Result<()> {
        let (vertical, horizontal, mut title) = (&self.vertical, &self.horizontal, self.title.clone());
        let (to_scale, [width, height]) = (self.to_scale(), self.size());
        if vertical.step > 1 || horizontal.step > 1 {
            title += &format!(", one point in {} × {}", vertical.step, horizontal.step);
        }
        if to_scale.iter().any(|&side| side < SHORTEST_SIDE) {
            title += ", not to scale";
        }

        let x = ticks_across(horizontal.axis(), width, 0.0);
        let y = Axis { reversed: self.runs_down, ..ticks_up(vertical.axis(), height, 0.0) };
        let bar_height = height.max(SHORTEST_BAR);
        let values = colour_bar(Axis::spanning(self.samples.iter().copied()), bar_height);
        let (room, bar_room) = (beside(&y), beside(&values));
        let corner = [LINE / 2 + room, TITLE + (bar_height - height) / 2];
        let bar_left = corner[0] + width + 3 * LINE / 2;
        let size = [bar_left + BAR_WIDTH + bar_room + LINE / 2, TITLE + bar_height + BELOW + LINE / 2];

        write_png(out, &title, size, |page| {
            let axes = [(x, horizontal.name), (y, vertical.name)];
            let plot = frame(page, (corner, [width, height]), axes, (LabelAreaPosition::Left, room))?;
            let (rows, columns) = (vertical.samples(height), horizontal.samples(width));
            paint(&plot, |x, y| {
                let y = if self.runs_down { y } else { rows.len() - 1 - y };
                let parts = |regions: &Array2<u16>| {
                    [[y + 1, x], [y, x + 1]]
                        .iter()
                        .any(|&next| regions.get(next).is_some_and(|&it| it != regions[[y, x]]))
                };
                match self.samples[[rows[y], columns[x]]] {
                    _ if regions.as_ref().is_some_and(parts) => OUTLINE,
                    value if value.is_finite() => colour(values.fraction(value)),
                    _ => NOT_FINITE,
                }
            })?;

            let axes = [(Axis::default(), ""), (values.clone(), self.quantity)];
            let place = ([bar_left, TITLE], [BAR_WIDTH, bar_height]);
            let bar = frame(page, place, axes, (LabelAreaPosition::Right, bar_room))?;
            let is_constant = values.min == values.max;
            paint(&bar, |_, y| colour(if is_constant { 0.5 } else { 1.0 - y as f64 / f64::from(bar_height - 1) }))
        })
    }
}

/// Keeps the ticks at the `ends`, and adds the round ones that are clear of them.
fn colour_bar(ends: Axis, height: i32) -> Axis {
    let (mut bar, gap) = (ticks_up(ends.clone(), height, 0.0), f64::from(LINE) / f64::from(height));
    bar.ticks.retain(|(value, _)| ends.min < ends.max && (gap..=1.0 - gap).contains(&ends.fraction(*value)));
    bar.ticks.extend(ends.ticks);
    bar
}

/// Colours each pixel of `plot`, counted from its top left.
fn paint(plot: &Plot, colour_at: impl Fn(usize, usize) -> RGBColor) -> Drawn {
    let (area, (width, height)) = (plot.strip_coord_spec(), plot.dim_in_pixel());
    let mut pixels = (0..height as usize).flat_map(|y| (0..width as usize).map(move |x| (x, y)));
    Ok(pixels.try_for_each(|(x, y)| area.draw_pixel((x as i32, y as i32), &colour_at(x, y)))?)
}

/// Inferno rises steadily in lightness, so it survives grey print and colour blindness.
fn colour(fraction: f64) -> RGBColor {
    let colorous::Color { r, g, b } = colorous::INFERNO.eval_continuous(fraction);
    RGBColor(r, g, b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn side(points: usize, spacing: f64) -> Side {
        Side { name: "x", faces: (0..=points).map(|face| face as f64 * spacing).collect(), step: 1 }
    }

    #[test]
    fn an_axis_runs_from_the_first_face_to_the_last() {
        let ticks = ticks_across(side(80, 5e-4).axis(), 400, 0.0).ticks;
        assert!(ticks.iter().map(|(_, label)| label).eq(["0", "0.01", "0.02", "0.03", "0.04"]));
        assert_eq!(side(80, 5e-4).describe(40), "x = 0.02025");
    }

    #[test]
    fn values_that_are_not_finite_are_grey_and_the_rest_span_the_colours() {
        let samples = ndarray::array![[f64::MIN, f64::NAN], [f64::NEG_INFINITY, f64::MAX]];
        for spacing in [1e-310, 1.0, f64::MAX / 2.0] {
            let (vertical, horizontal, samples) = (side(2, spacing), side(2, spacing), samples.view());
            let map = HeatMap { title: String::new(), quantity: "", vertical, horizontal, runs_down: true, samples };
            let mut file = Vec::new();
            map.write_png(&mut file, None).unwrap();
            let mut reader = png::Decoder::new(io::Cursor::new(file)).read_info().unwrap();
            let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
            reader.next_frame(&mut pixels).unwrap();
            let cells = |RGBColor(r, g, b)| pixels.chunks(3).filter(|pixel| *pixel == [r, g, b]).count() / (400 * 400);
            assert_eq!([colour(0.0), NOT_FINITE, colour(1.0)].map(cells), [1, 2, 1]);
        }
    }
}
