//! Which connections between nodes are strong.

use super::spectrum::Scaling;
use crate::Result;
use crate::linalg::{Csr, element};
use oxsolve_kernels::{Atomic, Buffer, Index, Row, Rows, Table, device, kernel};

/// A connection is strong if it has this share of the weight of its node's strongest.
const STRONG: f64 = 0.15;
/// An entry of the diagonal's own sign does not make its two unknowns move together, so it counts with only this share.
const OPPOSED: f64 = 0.15;
/// The smoother alone deals with a node whose connections add up to less than this share of its diagonal.
const LOOSE: f64 = 0.2;

/// The connections between nodes, weighed by the entries of `|D|^(-1/2) A |D|^(-1/2)`. A ghost counts as a node, after the
/// rank's own.
pub struct Connections {
    /// The matrix itself, or if nodes have several rows, the sums of the squares of their weights.
    pub graph: Csr,
    /// The weight of each entry of the graph, or zero unless it is a strong connection.
    pub strengths: Buffer<f32>,
}

#[device]
fn weight(value: f64, row: usize, column: u32, scales: Table<f64>, ghosts: Table<f64>) -> f64 {
    (value * scales[row] * element(scales, ghosts, column)).abs()
}

#[kernel]
fn square_weights(
    to: &mut Atomic<f64>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
    scales: Table<f64>,
    ghosts: Table<f64>,
    at: Index,
) {
    for (place, (&column, value)) in columns.iter().zip(values).enumerate() {
        to.store(*start + place, weight(value, at[0], column, scales, ghosts).powi(2));
    }
}

#[kernel]
fn number_nodes(node: &mut u32, one: &mut f64, node_of: Table<u32>, nodes: usize, at: Index) {
    (*node, *one) = (if at[0] < node_of.len() { node_of[at[0]] } else { (at[0] - node_of.len() + nodes) as u32 }, 1.0);
}

#[kernel]
fn keep_strong(
    strengths: &mut Atomic<f32>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
    scales: Table<f64>,
    ghosts: Table<f64>,
    diagonal: &f64,
    has_squares: bool,
    at: Index,
) {
    let weight_at = |place: usize| {
        if columns[place] as usize == at[0] {
            0.0
        } else if has_squares {
            values[place].sqrt()
        } else {
            let share = if (values[place] > 0.0) == (*diagonal > 0.0) { OPPOSED } else { 1.0 };
            share * weight(values[place], at[0], columns[place], scales, ghosts)
        }
    };
    let (mut strongest, mut total) = (0.0, 0.0);
    for place in 0..values.len() {
        let own = weight_at(place);
        (strongest, total) = (if own > strongest { own } else { strongest }, total + own);
    }
    if total >= LOOSE {
        for place in 0..values.len() {
            let own = weight_at(place);
            strengths.store(*start + place, if own >= STRONG * strongest { own as f32 } else { 0.0 });
        }
    }
}

impl Connections {
    /// If nodes have several rows, `nodes` has a row for each with their numbers, and its transpose the node of each row.
    pub fn new(
        a: &Csr,
        Scaling { diagonal, scales, ghost_scales, .. }: &Scaling,
        nodes: Option<[&Csr; 2]>,
    ) -> Result<Self> {
        let (queue, mut graph) = (a.queue(), a.clone());
        if let Some([nodes, node_of]) = nodes {
            let squares = a.with_values(|to| {
                let call = square_weights(to, &*a.offsets, a.row_columns(), a.row_values(), scales, ghost_scales);
                Ok(queue.launch(a.rows(), call)?)
            })?;
            let (mut columns, mut ones) = Csr::room_for(queue, a.width)?;
            queue.launch(a.width, number_nodes(&mut columns, &mut ones, &*node_of.columns, nodes.rows()))?;
            let by_node = Csr::scattering(columns, ones, nodes.rows() + ghost_scales.len())?;
            graph = nodes.times(&squares, None)?.times(&by_node, None)?;
        }
        let (mut strengths, columns, values) = (queue.zeros(graph.entries())?, graph.row_columns(), graph.row_values());
        let call = keep_strong(
            &mut strengths,
            &*graph.offsets,
            columns,
            values,
            scales,
            ghost_scales,
            diagonal,
            nodes.is_some(),
        );
        queue.launch(graph.rows(), call)?;
        Ok(Self { graph, strengths })
    }

    pub fn row_strengths(&self) -> Rows<'_, f32> {
        Rows::new(&self.strengths, &self.graph.offsets)
    }
}
