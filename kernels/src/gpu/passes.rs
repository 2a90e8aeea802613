//! The configuration of a [`Pass`], and the C++ that joins its kernel to `passes.cuh`.

use super::arguments::{layout_of, listed};
use super::planes::Planes;
use super::sweep::SweepOnGpu;
use super::warps::{ResidentTile, Warps};
use crate::base::Boundary;
use crate::lang::{Effort, Module};
use crate::launch::{Axis, Iterated, Launch, MAX_DEPTH, Pass, PassArguments, Reach, WARP};
use std::array::from_fn;

const STRIP_WARPS: usize = 4;
/// Starting a strip costs some rows' worth of work, and the last wave of blocks leaves the GPU partly idle. The two
/// balance where the number of waves is the square root of all the rows that a resident warp takes, over this.
const WAVE_ROWS: usize = 64;
/// Places within a tile are 32-bit numbers.
const MAX_TILE_LENGTH: usize = 1 << 20;

/// The part of this configuration that is compiled in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PassSpecialisation {
    method: Method,
    radius: usize,
    lane_points: usize,
    /// Whether a lane's points can be moved by wide instructions, in every array.
    aligned: bool,
    has_mirror: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Method {
    Strips { depth: usize },
    Resident { warp_rows: usize },
    Planes { depth: usize, warp_rows: usize },
}

impl PassSpecialisation {
    pub fn headers(self) -> String {
        let own = match self.method {
            Method::Strips { .. } => include_str!("strips.cuh"),
            Method::Resident { .. } => include_str!("resident.cuh"),
            Method::Planes { .. } => include_str!("planes.cuh"),
        };
        format!("#define OX_MAX_DEPTH {MAX_DEPTH}\n{}{own}", include_str!("passes.cuh"))
    }
}

#[derive(Clone)]
pub struct PassConfig {
    pub specialisation: PassSpecialisation,
    pub tile: [usize; 3],
    blocks: [usize; 3],
    /// An `ox::Span` for each axis.
    spans: [[usize; 6]; 3],
    depth: usize,
    sweeps: usize,
}

impl PassConfig {
    pub fn new(launch: &Launch, pass: &Pass) -> Self {
        let (&Pass { depth, sweeps, multiprocessors, .. }, extent) = (pass, launch.extent);
        let sweep = SweepOnGpu { launch, parts: &pass.parts, radius: pass.radius(), multiprocessors };
        let (method, lane_points, tile) = if sweep.is_volume() {
            let planes @ Planes { lane_points, warp_rows, .. } = Planes::new(sweep);
            (Method::Planes { depth, warp_rows }, lane_points, planes.tile(depth))
        } else {
            let Warps { lane_points, columns, resident } = Warps::new(sweep, depth);
            let (method, rows) = match (resident, launch.schedule.tile) {
                (Some(ResidentTile { warp_rows, tile_rows }), _) => (Method::Resident { warp_rows }, tile_rows),
                (None, Some([_, wanted, _])) => (Method::Strips { depth }, wanted.min(extent[1])),
                (None, None) => {
                    (Method::Strips { depth }, strip_rows(extent[1], extent[2].div_ceil(columns), multiprocessors))
                }
            };
            (method, lane_points, [1, rows, columns])
        };
        let tile = tile.map(|length| length.min(MAX_TILE_LENGTH));
        let mut blocks = from_fn(|axis| extent[axis].div_ceil(tile[axis]));
        if let Method::Strips { .. } = method {
            blocks[1] = extent[1].div_ceil(STRIP_WARPS * tile[1]);
        }
        let specialisation = PassSpecialisation {
            method,
            radius: pass.radius(),
            lane_points,
            aligned: is_aligned(launch, lane_points),
            has_mirror: pass.axes.iter().any(|axis| axis.ends.contains(&Boundary::Mirror)),
        };
        let spans = from_fn(|axis| span(&pass.axes[axis], extent[axis]));
        Self { specialisation, tile, blocks, spans, depth, sweeps }
    }

    pub fn blocks(&self) -> usize {
        self.blocks.iter().product()
    }

    pub fn threads(&self) -> usize {
        match self.specialisation.method {
            Method::Strips { .. } => STRIP_WARPS * WARP,
            Method::Resident { .. } => Warps::IN_A_PROCESSOR * WARP,
            Method::Planes { .. } => Planes::WARPS * WARP,
        }
    }

    /// `ox::Pass`.
    pub fn words(&self) -> impl Iterator<Item = usize> {
        let [_, down, across] = self.blocks;
        self.spans.into_iter().flatten().chain(self.tile).chain([self.blocks(), down, across, self.depth, self.sweeps])
    }
}

fn strip_rows(rows: usize, across: usize, multiprocessors: usize) -> usize {
    let at_once = multiprocessors * Warps::IN_A_PROCESSOR;
    let waves = (rows * across / (at_once * WAVE_ROWS)).isqrt() + 1;
    rows.div_ceil(STRIP_WARPS * (waves * at_once / STRIP_WARPS / across).max(1))
}

fn span(axis: &Axis, extent: usize) -> [usize; 6] {
    let [low_end, high_end] = axis.ends.map(|end| match end {
        Boundary::Fixed => 0,
        Boundary::Mirror => 1,
        Boundary::Periodic => 2,
        Boundary::Odd => unreachable!("a pass counts an odd end as a mirror"),
    });
    let period = axis.period.unwrap_or(isize::MAX as usize);
    [extent, axis.grid.start as usize, axis.grid.end as usize, low_end, high_end, period]
}

fn is_aligned(launch: &Launch, lane_points: usize) -> bool {
    launch.arrays().all(|(_, raw)| {
        let bytes = raw.element_bytes;
        let at_once = if bytes > 8 || !bytes.is_power_of_two() { 1 } else { lane_points.min(16 / bytes) };
        let rows = raw.strides[3 - raw.rank..2].iter().all(|stride| stride % at_once as isize == 0);
        at_once == 1 || (raw.address.is_multiple_of(at_once * bytes) && rows)
    })
}

/// What `ox::Sweeper` asks of its `Part`, and the part's `run`.
pub fn methods(launch: &Launch, specialisation: PassSpecialisation, module: &mut Module) -> String {
    let PassSpecialisation { method, radius, lane_points, aligned, has_mirror } = specialisation;
    let parts = &launch.pass.as_ref().expect("only a pass has this specialisation").parts;
    let mut spell = |n: usize| (launch.bindings[n].spelling)(module);
    let (element, total) = (spell(parts.fields[0].next), parts.monitor.map_or("ox::Or<bool>".to_owned(), &mut spell));
    let (is_monitored, guarded) = (parts.monitor.is_some(), launch.effort == Effort::Unbounded);
    let has_besides = parts.beside(launch).next().is_some();
    let partial = parts.monitor.map_or(String::new(), |n| {
        format!(
            "  OX_FN auto& partial(u64 sweep, u64 block) const {{ return partials{n}[sweep * pass.blocks + block]; }}\n"
        )
    });
    // A block that streams through planes has a whole one in flight already.
    let iterated = parts.fields.iter().filter(|_| !matches!(method, Method::Planes { .. }));
    let streamed = iterated.map(|field| field.now[0]).chain(parts.beside(launch));
    let prefetches: String = streamed.map(|n| format!(" ox::prefetch({});", address(launch, n))).collect();
    let config = match method {
        Method::Strips { depth } => format!("run_strips<{depth}>"),
        Method::Resident { warp_rows } => format!("run_resident<{warp_rows}>"),
        Method::Planes { depth, warp_rows } => format!("run_planes<{depth}, {warp_rows}>"),
    };
    let addresses = |position: fn(&Iterated) -> usize| {
        parts.fields.iter().map(|field| address(launch, position(field))).collect::<Vec<_>>().join(", ")
    };
    let (now, next, fields) = (addresses(|field| field.now[0]), addresses(|field| field.next), parts.fields.len());
    let (negations, points) = (negations(parts), points(launch, parts, module));
    format!(
        "  using Value = ox::Array<{element}, {fields}>;\n  using Total = {total};\n  \
         static constexpr int radius = {radius}, lane_points = {lane_points};\n  \
         static constexpr bool is_monitored = {is_monitored}, aligned = {aligned}, guarded = {guarded}, has_mirror = {has_mirror}, has_besides = {has_besides};\n\n\
         {partial}  OX_FN ox::Array<const {element}*, {fields}> now(i64 z, i64 y, i64 x) const {{ return {{{{{now}}}}}; }}\n  \
         OX_FN ox::Array<{element}*, {fields}> next(i64 z, i64 y, i64 x) const {{ return {{{{{next}}}}}; }}\n  \
         OX_FN void prefetch(i64 z, i64 y, i64 x) const {{{prefetches} }}\n  \
         template <int axis, int side> static OX_FN Value image(Value value) {{\n{negations}    return value;\n  }}\n\n{points}\n  \
         OX_FN void run(const ox::FaultSink& faults, u32 block) const {{\n    ox::Fault fault = {{}};\n    \
         ox::{config}(*this, block, fault);\n    faults.report(fault, kernel, position);\n  }}\n"
    )
}

/// Of the point at `z`, `y` and `x` in the array at `position`.
fn address(launch: &Launch, position: usize) -> String {
    let strides = format!("layout{}.items", layout_of(launch, position));
    match launch.bindings[position].memory().rank {
        // `Planes` sees to it that a place within a plane fits 32 bits.
        3 => format!("arg{position} + z * {strides}[0] + (int(y) * int({strides}[1]) + int(x))"),
        _ => format!("arg{position} + y * {strides}[1] + x"),
    }
}

/// Changes the sign of each field of a mirrored `value` that is odd at its `axis` and `side`.
fn negations(parts: &PassArguments) -> String {
    let mut lines = String::new();
    for (number, Iterated { is_odd, .. }) in parts.fields.iter().enumerate() {
        for (end, _) in is_odd.as_flattened().iter().enumerate().filter(|(_, is_odd)| **is_odd) {
            let (axis, side, item) = (end / 2, end % 2, format!("value.items[{number}]"));
            lines += &format!("    if (axis == {axis} && side == {side}) {item} = ox::neg({item});\n");
        }
    }
    lines
}

/// Loads what `V` adjacent points read of other arrays, and runs the body for them. Each has a fault of its own, since
/// one in the margin must not cut the next point's loops short.
fn points(launch: &Launch, parts: &PassArguments, module: &mut Module) -> String {
    let [mut members, mut loads, mut locals, mut arguments] = [const { String::new() }; 4];
    let rank = parts.output(launch).rank;
    for (n, binding) in launch.bindings.iter().enumerate() {
        let ty = (binding.spelling)(module);
        let argument = match (binding.role.reach, parts.field_of(n)) {
            (Reach::Near { radius }, Some(field)) => {
                format!("ox::Held<Value, {rank}, radius, {radius}>{{&near, {field}}}")
            }
            (_, Some(field)) if binding.role.writes() => format!("next.items[v].items[{field}]"),
            (_, Some(field)) => format!("near.items[ox::len(near) / 2].items[{field}]"),
            (Reach::Point, _) => {
                members += &format!("ox::Array<{ty}, V> values{n}; ");
                loads += &format!("ox::load_run<V, aligned>({}), ", address(launch, n));
                format!("beside.values{n}.items[v]")
            }
            (Reach::Near { radius }, _) => {
                format!("ox::Near<{ty}, {rank}, {radius}, 1>{{{}, {{}}, v, ox::dense(layout{n})}}", address(launch, n))
            }
            (Reach::Index { .. }, _) => {
                let index = |axis: usize| {
                    format!("pass.spans[{axis}].index(origin{n}.items[{axis}], {})", ["z", "y", "x + v"][axis])
                };
                format!("ox::array({})", (3 - rank..3).map(index).collect::<Vec<_>>().join(", "))
            }
            _ if parts.monitor == Some(n) => "total".to_owned(),
            _ if parts.steps.contains(&n) => format!("*arg{n} + sweep"),
            _ => binding.role.on_gpu.map(|passing| passing.argument_at(n)).unwrap_or_else(|| {
                locals += &format!("      {ty} dropped{n};\n");
                format!("dropped{n}")
            }),
        };
        arguments += &listed(binding, &ty, &argument);
    }
    let body = (launch.kernel.define)(module);
    format!(
        "  template <int V> struct Beside {{ {members}}};\n  \
         template <int V> OX_FN Beside<V> beside(i64 z, i64 y, i64 x) const {{ return {{{loads}}}; }}\n\n  \
         template <int V, class Around>\n  \
         OX_FN ox::Array<Value, V> points(Around around, Beside<V> beside, i64 z, i64 y, i64 x, int sweep, ox::Fault& first_fault, Total& total) const {{\n    \
         ox::Array<Value, V> next = {{}};\n\
         #pragma unroll\n    for (int v = 0; v < V; ++v) {{\n      auto near = around(v);\n      ox::Fault fault = {{}};\n{locals}      \
         {body}(fault{arguments});\n      if (fault) first_fault.raise(fault.kind, fault.value, fault.limit);\n    }}\n    \
         return next;\n  }}\n"
    )
}
