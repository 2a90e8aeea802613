//! Cutting a small graph into parts of equal weight with few links between them, by recursive spectral bisection.
//! Each cut is then straightened by the moves of Fiduccia and Mattheyses.

use std::collections::BinaryHeap;
use std::ops::Range;

/// The steps of diffusion that turn a breadth-first order into about the graph's slowest mode, its Fiedler vector.
const SMOOTHINGS: usize = 100;
/// A pass of moves ends after so many that have not beaten its best cut.
const PATIENCE: usize = 300;
const MOST_PASSES: usize = 12;

/// An undirected graph with weights on its vertices and links.
pub struct Graph {
    pub weights: Vec<u64>,
    /// Each vertex's neighbours, with the weight of the link.
    pub links: Vec<Vec<(usize, u64)>>,
}

/// The vertices in breadth-first order, from the far end of an earlier search.
pub fn breadth_first<I: Iterator<Item = usize>>(count: usize, neighbours: impl Fn(usize) -> I) -> Vec<usize> {
    let visit = |starts: Vec<usize>| {
        let (mut order, mut is_seen, mut next) = (Vec::with_capacity(count), vec![false; count], 0);
        for start in starts {
            order.extend((!std::mem::replace(&mut is_seen[start], true)).then_some(start));
            while let Some(&vertex) = order.get(next) {
                order.extend(neighbours(vertex).filter(|&other| !std::mem::replace(&mut is_seen[other], true)));
                next += 1;
            }
        }
        order
    };
    visit(visit((0..count).collect()).into_iter().rev().collect())
}

impl Graph {
    /// Gives each vertex one of the `parts`.
    pub fn partition(&self, parts: Range<usize>) -> Vec<usize> {
        let mut labels = vec![parts.start; self.weights.len()];
        if parts.len() == 1 {
            return labels;
        }
        let (order, middle) = (self.along_slowest_mode(), parts.start + parts.len() / 2);
        let wanted = self.weights.iter().sum::<u64>() / parts.len() as u64 * (middle - parts.start) as u64;
        let (mut is_upper, mut lower) = (vec![true; order.len()], 0);
        for vertex in order {
            if lower + self.weights[vertex] / 2 > wanted {
                break;
            }
            (is_upper[vertex], lower) = (false, lower + self.weights[vertex]);
        }
        let mut excess = lower as i64 - wanted as i64;
        for _ in 0..MOST_PASSES {
            if !self.straighten(&mut is_upper, &mut excess) {
                break;
            }
        }
        let (upper, lower): (Vec<_>, Vec<_>) = (0..labels.len()).partition(|&vertex| is_upper[vertex]);
        for (members, parts) in [(&lower, parts.start..middle), (&upper, middle..parts.end)] {
            members.iter().zip(self.among(members).partition(parts)).for_each(|(&vertex, part)| labels[vertex] = part);
        }
        labels
    }

    /// The weight of the links between parts, and that of the heaviest of so many.
    pub fn cut_and_heaviest(&self, labels: &[usize], parts: usize) -> (u64, u64) {
        let (mut cut, mut loads) = (0, vec![0; parts]);
        for (vertex, links) in self.links.iter().enumerate() {
            loads[labels[vertex]] += self.weights[vertex];
            cut += links.iter().filter(|link| labels[link.0] < labels[vertex]).map(|link| link.1).sum::<u64>();
        }
        (cut, loads.into_iter().max().unwrap_or(0))
    }

    fn along_slowest_mode(&self) -> Vec<usize> {
        let count = self.weights.len();
        let mut order = breadth_first(count, |vertex| self.links[vertex].iter().map(|link| link.0));
        let mut heights = vec![0.0; count];
        order.iter().enumerate().for_each(|(place, &vertex)| heights[vertex] = place as f64);
        for _ in 0..SMOOTHINGS {
            // Without the mean, what is left of the mode keeps its digits.
            let mean = heights.iter().sum::<f64>() / count as f64;
            let smoothed = |(links, own): (&Vec<(usize, u64)>, &f64)| {
                let add = |(pull, all), &(other, weight): &(usize, u64)| {
                    (pull + weight as f64 * (heights[other] - own), all + weight)
                };
                let (pull, all) = links.iter().fold((0.0, 0), add);
                own - mean + 0.75 * pull / all.max(1) as f64
            };
            heights = self.links.iter().zip(&heights).map(smoothed).collect();
        }
        order.sort_by(|&a, &b| heights[a].total_cmp(&heights[b]));
        order
    }

    /// Moves one vertex after another from the heavier side, each once and the best first, and keeps the moves up to the
    /// least cut. `excess` is the lower side's weight beyond its share. Says whether the cut has shrunk.
    fn straighten(&self, is_upper: &mut [bool], excess: &mut i64) -> bool {
        let gain = |vertex: usize, is_upper: &[bool]| -> i64 {
            let sign = |other: usize| if is_upper[other] == is_upper[vertex] { -1 } else { 1 };
            self.links[vertex].iter().map(|&(other, weight)| sign(other) * weight as i64).sum()
        };
        let mut gains: Vec<_> = (0..is_upper.len()).map(|vertex| Some(gain(vertex, is_upper))).collect();
        let mut queues = [BinaryHeap::new(), BinaryHeap::new()];
        gains.iter().enumerate().for_each(|(vertex, &gain)| queues[usize::from(is_upper[vertex])].push((gain, vertex)));
        let slack = excess.abs().max(self.weights.iter().sum::<u64>() as i64 / is_upper.len().max(1) as i64 / 2);
        let (mut moves, mut gained, mut tilt, mut best) = (vec![], 0, *excess, (0, 0));
        while let Some((queued, vertex)) =
            queues[usize::from(tilt < 0)].pop().filter(|_| moves.len() < best.1 + PATIENCE)
        {
            let Some(gain) = gains[vertex].take_if(|gain| Some(*gain) == queued) else { continue };
            tilt += self.weights[vertex] as i64 * if is_upper[vertex] { 1 } else { -1 };
            (is_upper[vertex], gained) = (!is_upper[vertex], gained + gain);
            moves.push(vertex);
            for &(other, weight) in &self.links[vertex] {
                let Some(gain) = &mut gains[other] else { continue };
                *gain += weight as i64 * if is_upper[other] == is_upper[vertex] { -2 } else { 2 };
                queues[usize::from(is_upper[other])].push((Some(*gain), other));
            }
            if gained > best.0 && tilt.abs() <= slack {
                (best, *excess) = ((gained, moves.len()), tilt);
            }
        }
        moves[best.1..].iter().for_each(|&vertex| is_upper[vertex] = !is_upper[vertex]);
        best.0 > 0
    }

    /// The subgraph of some vertices, numbered in their order.
    fn among(&self, members: &[usize]) -> Self {
        let mut numbers = vec![None; self.weights.len()];
        members.iter().enumerate().for_each(|(number, &vertex)| numbers[vertex] = Some(number));
        let kept = |&(other, weight): &(usize, u64)| Some((numbers[other]?, weight));
        Self {
            weights: members.iter().map(|&vertex| self.weights[vertex]).collect(),
            links: members.iter().map(|&vertex| self.links[vertex].iter().filter_map(kept).collect()).collect(),
        }
    }
}
