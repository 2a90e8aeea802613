//! An RGB picture with lines and text. The font is X11's public-domain "fixed", which
//! `embedded-graphics` carries, so nothing is needed from the system.

use std::convert::Infallible;
use std::io::{self, Write};

use embedded_graphics::mono_font::{MonoTextStyle, ascii::FONT_9X15};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
pub use embedded_graphics::text::Alignment;
use embedded_graphics::text::{Baseline, Text, TextStyleBuilder};

/// Red, green and blue.
pub type Colour = [u8; 3];

const INK: Colour = [0; 3];
pub const PAPER: Colour = [255; 3];
/// That of the lines behind a plot.
pub const GRID: Colour = [225; 3];

/// A picture with its origin at the top left. Whatever falls outside is clipped.
pub struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Colour>,
}

impl Canvas {
    /// A white picture.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, pixels: vec![PAPER; width * height] }
    }

    /// How many pixels wide `text` is drawn.
    pub fn text_width(text: &str) -> usize {
        text.chars().count() * FONT_9X15.character_size.width as usize
    }

    /// Paints a rectangle; `colour_at` takes coordinates inside it.
    pub fn paint(
        &mut self,
        [left, top]: [usize; 2],
        [width, height]: [usize; 2],
        colour_at: impl Fn(usize, usize) -> Colour,
    ) {
        for y in 0..height.min(self.height.saturating_sub(top)) {
            for x in 0..width.min(self.width.saturating_sub(left)) {
                self.pixels[(top + y) * self.width + left + x] = colour_at(x, y);
            }
        }
    }

    /// Paints a rectangle black.
    pub fn ink(&mut self, corner: [usize; 2], size: [usize; 2]) {
        self.paint(corner, size, |_, _| INK);
    }

    /// Like [`paint`](Self::paint), with a black line around the outside.
    pub fn paint_framed(
        &mut self,
        [left, top]: [usize; 2],
        [width, height]: [usize; 2],
        colour_at: impl Fn(usize, usize) -> Colour,
    ) {
        self.ink([left - 1, top - 1], [width + 2, height + 2]);
        self.paint([left, top], [width, height], colour_at);
    }

    /// Writes `text`, centred vertically on `y`.
    pub fn text(&mut self, text: &str, [x, y]: [usize; 2], alignment: Alignment) {
        let layout = TextStyleBuilder::new().alignment(alignment).baseline(Baseline::Middle).build();
        let font = MonoTextStyle::new(&FONT_9X15, Rgb888::BLACK);
        let anchor = Point::new(x as i32, y as i32);
        let Ok(_) = Text::with_text_style(text, anchor, font, layout).draw(self);
    }

    /// Encodes the picture as a PNG.
    pub fn write_png(&self, out: impl Write) -> io::Result<()> {
        let mut encoder = png::Encoder::new(out, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        Ok(writer.finish()?)
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.width as u32, self.height as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I>(&mut self, pixels: I) -> Result<(), Infallible>
    where
        I: IntoIterator<Item = Pixel<Rgb888>>,
    {
        for Pixel(point, colour) in pixels {
            if let (Ok(x), Ok(y)) = (point.x.try_into(), point.y.try_into()) {
                self.paint([x, y], [1, 1], |_, _| [colour.r(), colour.g(), colour.b()]);
            }
        }
        Ok(())
    }
}
