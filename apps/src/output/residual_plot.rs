//! Draws the history of a residual on a logarithmic axis.

use std::io;

use super::canvas::{Alignment, Canvas, Colour, GRID, PAPER};
use super::history::History;
use super::scale::index_ticks;
use crate::app::Goal;

// Lengths in pixels.
const SIZE: [usize; 2] = [768, 480];
const CORNER: [usize; 2] = [84, 64];
const MARGINS: [usize; 2] = [48, 56];
const TICK: usize = 5;
const DASH: usize = 6;
const MOST_LABELS: usize = 12;

const CURVE: Colour = [31, 90, 170];
const TOLERANCE: Colour = [200, 60, 40];

/// The picture of a whole history. Where iterations share a pixel, it spans them all, so no spike is lost.
/// The `recomputed` residual is marked at the end, since the history's own can be far below it.
pub fn draw(history: &mut History, goal: Goal, title: &str, recomputed: Option<f64>) -> io::Result<Canvas> {
    let ([width, height], [left, top], count) = (SIZE, CORNER, history.count());
    let across = |iteration: u64| (iteration as f64 / count.max(1) as f64 * (width - 1) as f64).round() as usize;
    let spans = spans(history, across)?;
    let tolerance = goal.tolerance.map(f64::log10);
    let shown = spans.iter().flatten().flatten().copied().chain(tolerance).chain(recomputed.map(decades));
    let (least, most) =
        shown.fold((0.0_f64, 0.0_f64), |(least, most), decades| (least.min(decades), most.max(decades)));
    let (least, most) = ((least - 0.05).floor(), most.ceil());
    let down = |decades: f64| ((most - decades) / (most - least) * (height - 1) as f64).round() as usize;

    let mut canvas = Canvas::new(left + width + MARGINS[0], top + height + MARGINS[1]);
    canvas.paint_framed(CORNER, SIZE, |_, _| PAPER);
    canvas.text(title, [left + width / 2, top / 3], Alignment::Center);
    canvas.text(goal.quantity_in_words, [TICK, top - 3 * TICK], Alignment::Left);
    canvas.text("iteration", [left + width / 2, top + height + 8 * TICK], Alignment::Center);
    for fall in index_ticks((most - least) as usize + 1, MOST_LABELS) {
        let y = top + down(most - fall as f64);
        canvas.paint([left, y], [width, 1], |_, _| GRID);
        canvas.ink([left - TICK, y], [TICK, 1]);
        canvas.text(&format!("1e{}", most as i64 - fall as i64), [left - 2 * TICK, y], Alignment::Right);
    }
    for iteration in index_ticks(count as usize + 1, MOST_LABELS / 2) {
        let x = left + across(iteration as u64);
        canvas.ink([x, top + height], [1, TICK]);
        canvas.text(&iteration.to_string(), [x, top + height + 4 * TICK], Alignment::Center);
    }
    if let Some(y) = tolerance.map(|decades| top + down(decades)) {
        (0..width).step_by(2 * DASH).for_each(|x| canvas.paint([left + x, y], [DASH, 1], |_, _| TOLERANCE));
        canvas.text("tolerance", [left + TICK, y - 2 * TICK], Alignment::Left);
    }
    for (x, [low, high]) in spans.into_iter().enumerate().filter_map(|(x, span)| Some((x, span?))) {
        canvas.paint([left + x, top + down(high)], [2, down(low) - down(high) + 2], |_, _| CURVE);
    }
    if let Some(residual) = recomputed {
        let (x, y) = (left + width - 1, top + down(decades(residual)));
        canvas.ink([x - TICK / 2, y - TICK / 2], [TICK; 2]);
        canvas.text(&format!("recomputed: {residual:.1e}"), [left + width, top - 3 * TICK], Alignment::Right);
    }
    Ok(canvas)
}

/// Zero, which has no logarithm, is drawn just below what rounding can show.
fn decades(residual: f64) -> f64 {
    if residual == 0.0 { -17.0 } else { residual.log10() }
}

/// The least and greatest logarithm on the curve within each column of pixels.
fn spans(history: &mut History, across: impl Fn(u64) -> usize) -> io::Result<Vec<Option<[f64; 2]>>> {
    let (mut spans, mut last, mut iterations) = (vec![None; SIZE[0]], None, 1..);
    let mut cover = |x: usize, decades: f64| {
        let [low, high]: &mut [f64; 2] = spans[x].get_or_insert([decades; 2]);
        (*low, *high) = (low.min(decades), high.max(decades));
    };
    history.for_each_block(&mut |values| {
        for (value, iteration) in values.iter().zip(&mut iterations).filter(|(value, _)| value.is_finite()) {
            let (x, decades) = (across(iteration), decades(*value));
            let (from, start) = last.replace((x, decades)).unwrap_or((0, decades));
            for step in from + 1..=x {
                let crossing = start + (decades - start) * ((step - from) as f64 - 0.5) / (x - from) as f64;
                cover(step - 1, crossing);
                cover(step, crossing);
            }
            cover(x, decades);
        }
        Ok(())
    })?;
    Ok(spans)
}
