//! Grouping a rank's nodes by repeated pairing.
//!
//! Two groups are joined only if the smoother can even out their difference. Its rate is their `quality`,
//! `link · (1 / mass₁ + 1 / mass₂)`, where a mass is the sum of a group's diagonal. Two good conductors with a poor one
//! between them have a quality of 1 / contrast. So they stay apart until each is one node, whose diagonal is small.

use super::graph::{Aggregates, Graph, NONE};
use crate::Result;
use crate::linalg::Workers;

const UNPAIRED: u32 = u32::MAX - 1;
/// Pairing is repeated until a level has so many times the nodes of the next.
const COARSENING: f64 = 3.5;
const MOST_PASSES: usize = 4;
/// The smoother alone deals with a node whose sink is this share of its mass.
const GROUNDED: f64 = 0.6;
/// Two cells of a uniform 3-D grid have a quality of 1/3.
const LEAST_QUALITY: f64 = 1.0 / 6.0;
/// A node takes no partner below this share of the quality of its best link.
const SHARE_OF_BEST: f64 = 0.25;
/// Partners within this share of each other count as equal. Taking the first makes regular shapes on a regular grid.
const EQUAL: f64 = 0.8;

/// The aggregates of a level that has this `diagonal`, and the level that they make.
pub fn coarsen(fine: &Graph, diagonal: &[f64], workers: &Workers) -> Result<(Aggregates, Graph)> {
    let (mut aggregates, mut masses) = pair(fine, diagonal, true);
    let mut coarse = fine.contracted(&aggregates, workers)?;
    for _ in 1..MOST_PASSES {
        if coarse.nodes() as f64 * COARSENING <= fine.nodes() as f64 {
            break;
        }
        let pairs;
        (pairs, masses) = pair(&coarse, &masses, false);
        coarse = coarse.contracted(&pairs, workers)?;
        let parent = |parent: u32| if parent == NONE { NONE } else { pairs.parents[parent as usize] };
        aggregates = Aggregates::new(aggregates.parents.into_iter().map(parent).collect(), pairs.count());
    }
    Ok((aggregates, coarse))
}

/// Pairs the nodes, lets those left over join a pair, and returns the groups with their masses.
///
/// The first pass takes a node's best link however poor it is, so that every level shrinks.
fn pair(graph: &Graph, masses: &[f64], is_first: bool) -> (Aggregates, Vec<f64>) {
    let (links, inverse): (_, Vec<_>) = (&graph.links, masses.iter().map(|mass| mass.recip()).collect());
    let start = |(sink, mass): (&f64, &f64)| if *sink >= GROUNDED * mass { NONE } else { UNPAIRED };
    let mut parents: Vec<_> = graph.sinks.iter().zip(masses).map(start).collect();
    let (mut totals, mut left_over) = (vec![], vec![]);
    for node in 0..masses.len() {
        if parents[node] != UNPAIRED {
            continue;
        }
        // Another rank's node counts as infinitely heavy.
        let all = links.row(node).map(|(to, link)| (to, link * (inverse[node] + inverse.get(to).unwrap_or(&0.0))));
        let free = all.clone().filter(|&(to, _)| parents.get(to) == Some(&UNPAIRED));
        let best = |best: f64, (_, quality): (usize, f64)| if quality > best { quality } else { best };
        let least = (SHARE_OF_BEST * all.fold(0.0, best)).max(if is_first { 0.0 } else { LEAST_QUALITY });
        let good = least.max(EQUAL * free.clone().fold(0.0, best));
        match free.filter(|&(_, quality)| quality >= good).map(|(to, _)| to).min() {
            Some(partner) => {
                (parents[node], parents[partner]) = (totals.len() as u32, totals.len() as u32);
                totals.push(masses[node] + masses[partner]);
            }
            None => left_over.push((node, least.min(LEAST_QUALITY))),
        }
    }

    // A node joins only through a member of the pair itself, so that no chains grow.
    left_over.retain(|&(node, _)| parents[node] == UNPAIRED);
    let join = |(node, least): (usize, f64)| {
        let paired = links.row(node).filter_map(|(to, link)| Some((*parents.get(to)? as usize, link)));
        let qualities =
            paired.filter_map(|(pair, link)| Some((pair, link * (inverse[node] + 1.0 / totals.get(pair)?))));
        let best = qualities.filter(|&(_, quality)| quality >= least).max_by(|a, b| a.1.total_cmp(&b.1));
        let group = best.map_or(totals.len(), |(pair, _)| pair);
        totals.resize(totals.len().max(group + 1), 0.0);
        totals[group] += masses[node];
        (node, group as u32)
    };
    let joined: Vec<_> = left_over.into_iter().map(join).collect();
    joined.into_iter().for_each(|(node, group)| parents[node] = group);
    (Aggregates::new(parents, totals.len()), totals)
}
