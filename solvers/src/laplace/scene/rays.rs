//! The resistances in series along one ray, from the node of a cell to that of the next.
//!
//! A cell's *node* is where its temperature is. That is its centre, unless the ray meets a much better conductor in the
//! cell, or the centre is not solid. A sliver of metal then stays joined to the metal, and not to the air around it.

use super::cells::{Cell, MUCH_BETTER, nominal, piece_from, resistivity};
use super::solids::Ray;
use super::tables::{Kind, Part, holder};
use oxsolve_kernels::{Plain, Table, device};

/// Heat flows between *terminals*: the fixed and fluid parts, by their numbers, and these. Beyond an edge, the face
/// stands for the missing node.
pub const NOWHERE: u16 = 0;
pub const LOW: u16 = u16::MAX - 1;
pub const HIGH: u16 = u16::MAX;
/// No way is shorter than this share of a cell.
const SHORTEST: f64 = 1e-12;

/// A way through the solid between two terminals.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Path {
    pub ends: [u16; 2],
    pub conductance: f64,
    pub area: f64,
}

/// All that joins the two cells of a face.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Face {
    /// From node to node.
    pub link: Path,
    /// From the low and from the high node, each to one part and to a second beside it.
    pub ties: [[Path; 2]; 2],
    /// From one part to another, through a layer that has no node.
    pub bridge: Path,
    /// A part that a ray finds between two bridges, of which only one can be kept.
    pub crowded: u16,
    /// A thin conductor that has the node of one cell, and lies behind a barrier in the other.
    pub shorted: u16,
    /// A bit for each contact that is crossed, by its number modulo 64.
    pub contacts: u64,
}

/// How a ray is to be traced.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Tracing {
    /// Whether a node may leave a solid centre.
    pub moves_nodes: bool,
    /// In each cell, the place that the node must have, or NaN.
    pub forced: [f64; 2],
    /// Whether half a cell of material lies beyond an edge.
    pub overhangs: bool,
    /// The cell in which a place is to be read, if it is 0 or 1, and that place.
    pub marked: usize,
    pub mark: f64,
    /// Whether the slope at the node goes on to that place, which on this ray lies beyond a curved surface.
    pub extrapolates: bool,
}

/// What one ray finds, for a unit of area.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Crossing {
    pub face: Face,
    /// The length of the ray that is fixed, in both cells.
    pub fixed: f64,
    pub has_solid: bool,
    /// The poorest conductivity between its nodes, and the best in either cell.
    pub poorest: f64,
    pub best: f64,
    /// A place in each node's piece, and its conductivity, which is zero if there is none.
    pub places: [f64; 2],
    pub conductivities: [f64; 2],
    /// The path that passes the mark, and the resistance from its start to there.
    pub passing: Path,
    pub before_mark: f64,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Node {
    /// Where its piece starts and ends.
    pub start: f64,
    pub end: f64,
    at: f64,
    /// Zero if the ray has no node here. Its piece is then the one at the centre.
    pub conductivity: f64,
    /// Of the whole ray in the cell: its length that is fixed, and its best conductivity.
    fixed: f64,
    best: f64,
}

#[device]
impl Path {
    pub fn none() -> Self {
        Self { ends: [NOWHERE; 2], conductance: 0.0, area: 0.0 }
    }

    /// Puts so much `area` of another beside it. If they lead to different parts, the stronger says where both go.
    fn beside(self, other: Self, area: f64) -> Self {
        let conductance = area * other.conductance;
        let ends = if conductance > self.conductance { other.ends } else { self.ends };
        Self { ends, conductance: self.conductance + conductance, area: self.area + area * other.area }
    }
}

#[device]
impl Face {
    pub fn none() -> Self {
        Self {
            link: Path::none(),
            ties: [[Path::none(); 2]; 2],
            bridge: Path::none(),
            crowded: NOWHERE,
            shorted: NOWHERE,
            contacts: 0,
        }
    }

    /// Puts so much `area` of a ray beside it.
    pub fn beside(self, ray: Self, area: f64) -> Self {
        let mut face = self;
        for node in 0..2 {
            let (first, added) = (self.ties[node][0], ray.ties[node][0]);
            let which = (first.area > 0.0 && first.ends[1 - node] != added.ends[1 - node]) as usize;
            face.ties[node][which] = self.ties[node][which].beside(added, area);
        }
        (face.link, face.bridge) = (self.link.beside(ray.link, area), self.bridge.beside(ray.bridge, area));
        (face.crowded, face.shorted) = (self.crowded.max(ray.crowded), self.shorted.max(ray.shorted));
        face.contacts |= ray.contacts;
        face
    }

    fn with(self, path: Path) -> Self {
        let (mut face, [from, to]) = (self, path.ends);
        if from == LOW && to == HIGH {
            face.link = path;
        } else if from == LOW && to != NOWHERE {
            face.ties[0][0] = path;
        } else if to == HIGH && from != NOWHERE {
            face.ties[1][0] = path;
        } else if from != NOWHERE && to != NOWHERE && from != to {
            let [one, other] = face.bridge.ends;
            let is_same_pair = one == from && other == to || one == to && other == from;
            face.crowded = if one == NOWHERE || is_same_pair { face.crowded } else { from };
            face.bridge = face.bridge.beside(path, 1.0);
        }
        face
    }
}

#[device]
#[inline(never)]
pub fn node(parts: Table<Part>, cell: &Cell, ray: Ray, may_move: bool, forced: f64) -> Node {
    let (axis, centre) = (ray.axis, cell.centre()[ray.axis]);
    let mut central =
        Node { start: cell.low[axis], end: cell.high[axis], at: centre, conductivity: 0.0, fixed: 0.0, best: 0.0 };
    let (mut best, mut kind, mut fixed, mut start) = (central, Kind::Void, 0.0, cell.low[axis]);
    while start < cell.high[axis] {
        let piece = piece_from(parts, cell, ray, start);
        let own_kind = parts[holder(parts, piece.layers) as usize].kind;
        let conductivity = if own_kind == Kind::Solid { nominal(parts, cell, piece.layers, axis) } else { 0.0 };
        let here =
            Node { start, end: piece.end, at: centre.clamp(start, piece.end), conductivity, fixed: 0.0, best: 0.0 };
        // A centre on a surface belongs to what is fixed, or else to the better conductor.
        if here.at == centre && kind != Kind::Fixed && (own_kind == Kind::Fixed || conductivity >= central.conductivity)
        {
            (central, kind) = (here, own_kind);
        }
        if start <= forced && forced < piece.end {
            return Node { start, end: piece.end, at: forced, conductivity, fixed: 0.0, best: conductivity };
        }
        let is_nearer = (here.at - centre).abs() < (best.at - centre).abs();
        if conductivity > best.conductivity || conductivity == best.conductivity && is_nearer {
            best = here;
        }
        fixed += if own_kind == Kind::Fixed { piece.end - start } else { 0.0 };
        start = piece.end;
    }
    let is_free = if kind == Kind::Solid { may_move } else { kind != Kind::Fixed };
    let mut chosen = if is_free && best.conductivity > MUCH_BETTER * central.conductivity { best } else { central };
    // Along a curved surface, nodes that left their centres by unlike distances would distort the flow between them.
    if cell.curves > 0 && kind != Kind::Fluid {
        chosen.at = centre;
    }
    (chosen.fixed, chosen.best) = (fixed, best.conductivity);
    chosen
}

/// The resistance between two bodies, and the bit of their contact.
#[device]
pub fn contact(parts: Table<Part>, numbers: Table<f64>, one: u16, other: u16) -> (f64, u64) {
    let contacts = parts[one as usize].contacts;
    for number in 0..if one == other { 0 } else { contacts.count } {
        let at = contacts.start + 3 * number;
        if numbers[at] == other as f64 {
            return (numbers[at + 1], 1_u64 << (numbers[at + 2] as u64 % 64));
        }
    }
    (0.0, 0)
}

#[device]
fn terminal(parts: Table<Part>, holder: u16) -> u16 {
    if parts[holder as usize].kind == Kind::Void { NOWHERE } else { holder }
}

/// Traces a ray between two cells, of which one may lie beyond an edge.
///
/// A film or a contact is divided by the cosine at which the ray meets it. The rays of all axes then add up to the true
/// area of a slanted surface, and not to that of a staircase.
#[device]
#[inline(never)]
pub fn cross(parts: Table<Part>, numbers: Table<f64>, cells: &[Cell; 2], ray: Ray, tracing: Tracing) -> Crossing {
    let (axis, mut nodes) =
        (ray.axis, [Node { start: 0.0, end: 0.0, at: 0.0, conductivity: 0.0, fixed: 0.0, best: 0.0 }; 2]);
    let sides = [!cells[0].exists as usize, 1 + cells[1].exists as usize];
    for side in sides[0]..sides[1] {
        nodes[side] = node(parts, &cells[side], ray, tracing.moves_nodes, tracing.forced[side]);
    }
    let mut found = Crossing {
        face: Face::none(),
        fixed: nodes[0].fixed + nodes[1].fixed,
        has_solid: nodes[0].conductivity > 0.0 || nodes[1].conductivity > 0.0,
        poorest: f64::INFINITY,
        best: nodes[0].best.max(nodes[1].best),
        places: [0.5 * (nodes[0].start + nodes[0].end), 0.5 * (nodes[1].start + nodes[1].end)],
        conductivities: [nodes[0].conductivity, nodes[1].conductivity],
        passing: Path::none(),
        before_mark: 0.0,
    };
    // The path under way: its start, its resistance so far, and the least that it can have.
    let (mut origin, mut resistance, mut least, mut passes_mark) = (LOW, 0.0, 0.0, false);
    let (mut is_first, mut overhang) = (true, 0.0);
    // Of the last piece.
    let (mut behind, mut last_body, mut cosine) = (0_u16, 0_u16, 1.0);
    for side in sides[0]..sides[1] {
        let mut start = if side == 0 { nodes[0].start } else { cells[1].low[axis] };
        while start < cells[side].high[axis] && (side == 0 || start <= nodes[1].start) {
            let piece = piece_from(parts, &cells[side], ray, start);
            let (ahead, is_node) = (holder(parts, piece.layers), start == nodes[side].start);
            let from = if is_node && side == 0 { nodes[0].at } else { start };
            let to = if is_node && side == 1 { nodes[1].at } else { piece.end };
            let is_extended = tracing.extrapolates && is_node;
            let has_mark = side == tracing.marked
                && (from <= tracing.mark || is_extended && side == 1)
                && (tracing.mark <= to || is_extended && side == 0);
            if !is_first && (ahead == 0 || behind == 0) {
                if behind != 0 {
                    (origin, resistance) = (terminal(parts, behind), 0.0);
                }
                let (joint, bit) = contact(parts, numbers, last_body, piece.layers.body);
                resistance += (joint + parts[behind as usize].film + parts[ahead as usize].film) / cosine;
                found.face.contacts |= bit;
                if ahead != 0 {
                    let ends = [origin, terminal(parts, ahead)];
                    let path = Path { ends, conductance: 1.0 / f64::max(resistance, least), area: 1.0 };
                    found.face = found.face.with(path);
                    found.passing = if passes_mark { path } else { found.passing };
                    passes_mark = false;
                }
            }
            if ahead == 0 {
                let resistivity = resistivity(parts, numbers, &cells[side], piece.layers, axis);
                least = SHORTEST * cells[side].width(axis) * resistivity;
                overhang = if tracing.overhangs { 0.5 * cells[side].width(axis) * resistivity } else { 0.0 };
                resistance += if is_first && side == 1 { overhang } else { 0.0 };
                if has_mark {
                    (passes_mark, found.before_mark) = (true, resistance + (tracing.mark - from) * resistivity);
                }
                resistance += (to - from) * resistivity;
                found.poorest = found.poorest.min(nominal(parts, &cells[side], piece.layers, axis));
            } else if has_mark && parts[ahead as usize].kind == Kind::Fixed {
                found.passing = Path { ends: [ahead; 2], conductance: 1.0, area: 1.0 };
            }
            (behind, last_body, cosine) = (ahead, piece.layers.body, piece.cosine);
            (is_first, start) = (false, piece.end);
        }
    }
    if behind == 0 {
        resistance += if cells[1].exists { 0.0 } else { overhang };
        let path = Path { ends: [origin, HIGH], conductance: 1.0 / f64::max(resistance, least), area: 1.0 };
        found.face = found.face.with(path);
        found.passing = if passes_mark { path } else { found.passing };
    }
    found
}
