//! The C++ around a kernel's body.
//!
//! Each part of a node becomes a struct that holds its arguments and runs its points.

use super::arguments::{PART_ALIGNMENT, declarations, layout_of, listed};
use super::config::Specialisation;
use super::known::{self, Known};
use super::node::{Node, Part, Scratch, Task};
use super::passes;
use super::tiled::Teams;
use super::unrolled::Unrolling;
use crate::lang::{Module, colour_weights};
use crate::launch::{Binding, Colouring, Launch, PassArguments, Reach, Role};
use std::any::TypeId;

/// The C++ that goes around what all GPUs share.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// Comes first. It defines `OX_FN`, the attributes of an inlined device function, and any of CUDA's built-in names
    /// that the compiler lacks.
    pub prologue: &'static str,
    /// Defines what the threads of a warp or a block do together, and the loads that need assembly.
    pub collectives: &'static str,
}

impl Dialect {
    /// For NVRTC.
    pub const CUDA: Self =
        Self { prologue: "#define OX_FN __device__ __forceinline__\n", collectives: include_str!("cuda.cuh") };
}

/// The numbers and operators of kernel code.
pub const OPERATIONS: &str = concat!(include_str!("ops.cuh"), include_str!("bounds.cuh"));
const HEADERS: &str = concat!(
    include_str!("reduce.cuh"),
    include_str!("parameters.cuh"),
    include_str!("near.cuh"),
    include_str!("tables.cuh"),
    include_str!("atomics.cuh"),
    include_str!("config.cuh"),
    include_str!("reruns.cuh")
);
/// A launch of one point works on a larger element where it lies.
const MOST_COPIED: usize = 256;
/// Ends what every kernel's source starts with.
pub const KERNEL_BANNER: &str = "// ---- kernel ----\n\n";

/// All that a part's source depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    kernel: TypeId,
    task: Task,
    specialisation: Specialisation,
    has_skip_flag: bool,
    dense: bool,
    /// Each argument's reach, and the first argument with the same strides.
    arguments: Vec<(Reach, usize)>,
    known: Vec<Known>,
    pass: Option<PassArguments>,
}

impl Signature {
    fn of(part: &Part) -> Self {
        let launch = part.launch;
        let arguments = launch.bindings.iter().enumerate();
        Self {
            kernel: (launch.kernel.id)(),
            task: part.task,
            specialisation: part.config.specialisation(),
            has_skip_flag: launch.skip_flag.is_some(),
            dense: launch.is_dense(),
            arguments: arguments.map(|(n, binding)| (binding.role.reach, layout_of(launch, n))).collect(),
            known: launch.bindings.iter().map(Known::of).collect(),
            pass: launch.pass.as_ref().map(|pass| pass.parts.clone()),
        }
    }
}

impl Node<'_> {
    /// The whole source in CUDA C++.
    pub fn source(&self) -> String {
        self.source_in(Dialect::CUDA)
    }

    /// Nodes with equal signatures have the same source.
    pub fn signature(&self) -> Vec<Signature> {
        self.parts().map(Signature::of).collect()
    }

    /// The whole source for another compiler.
    pub fn source_in(&self, Dialect { prologue, collectives }: Dialect) -> String {
        let mut module = Module::default();
        let (mut structs, mut members, mut epilogues, mut grid) =
            (String::new(), String::new(), String::new(), String::new());
        for (number, part) in self.parts().enumerate() {
            let declarations = declarations(part, &mut module);
            let methods =
                if part.task == Task::Merge { merge(part, &mut module) } else { points_and_run(part, &mut module) };
            let name = part.launch.name();
            structs += &format!(
                "// {name}\nstruct alignas({PART_ALIGNMENT}) Part{number} {{\n{declarations}\n{methods}}};\n\n"
            );
            members += &format!("Part{number} part{number}; ");

            let open =
                if part.launch.skip_flag.is_some() { format!("if (!*p.part{number}.skip) ") } else { String::new() };
            let run = format!("{open}p.part{number}.run");
            match part.task {
                // The barrier keeps thread 0 from changing the flag before the others have read it.
                Task::Merge => epilogues += &format!("    {run}(p.faults);\n    __syncthreads();\n"),
                Task::OnePoint => epilogues += &format!("    if (threadIdx.x == 0) {run}(p.faults);\n"),
                Task::Grid => grid = format!("  {run}(p.faults, blockIdx.x - {});\n", self.epilogues.len().min(1)),
            }
        }
        if !epilogues.is_empty() {
            epilogues = format!("  if (blockIdx.x == 0) {{\n{epilogues}    return;\n  }}\n");
        }
        let bytes = self.parameters(&Scratch { partials: 0, fault_claim: 0, fault_record: 0 }).len();
        let marches = |part: &Part| matches!(part.config.specialisation(), Specialisation::Unrolled(it) if it.marches);
        // The blocks that must fit a multiprocessor. Left to itself, the assembler would spend too many registers on
        // the first kind of loop, and on the second save them by waiting for each load in turn.
        let least_blocks = match () {
            () if self.grid.iter().any(marches) => ", 2",
            () if module.overlaps_loads => ", 1",
            () => "",
        };
        let (threads, definitions) = (self.threads(), module.finish());
        // Any pass's headers serve a merge, but the grid needs its own.
        let passes = self.grid.iter().chain(&self.epilogues).find_map(|part| match part.config.specialisation() {
            Specialisation::Pass(specialisation) => Some(specialisation.headers()),
            _ => None,
        });
        let mut more_headers = passes.unwrap_or_default();
        if self.parts().any(|part| part.launch.has_team()) {
            more_headers += include_str!("teams.cuh");
        }
        format!(
            "{prologue}#define OX_THREADS {threads}\n{OPERATIONS}{HEADERS}\n{collectives}\n{KERNEL_BANNER}{more_headers}{definitions}{structs}\
             struct Parameters {{ {members}ox::FaultSink faults; }};\n\
             static_assert(sizeof(Parameters) == {bytes});\n\n\
             extern \"C\" __global__ void __launch_bounds__(OX_THREADS{least_blocks}) oxsolve_entry(const Parameters p) {{\n{epilogues}{grid}}}\n"
        )
    }
}

/// The position and C++ type of each reduction.
fn reductions(launch: &Launch, module: &mut Module) -> Vec<(usize, String)> {
    let is_kept = |binding: &Binding| binding.role.reduces() && binding.raw.is_some();
    let reducing = launch.bindings.iter().enumerate().filter(|(_, binding)| is_kept(binding));
    reducing.map(|(n, binding)| (n, (binding.spelling)(module))).collect()
}

fn merge(part: &Part, module: &mut Module) -> String {
    let line = |(n, ty)| match part.launch.pass {
        Some(_) => format!("    ox::merge_sweeps<{ty}>(partials{n}, blocks, sweeps, result{n});\n"),
        // Negative sites keep these merges' shared memory apart from the grid's.
        None => format!(
            "    faults.report(ox::merge_partials<-1 - {n}, {ty}>(partials{n}, blocks, result{n}), kernel, position);\n"
        ),
    };
    let lines: String = reductions(part.launch, module).into_iter().map(line).collect();
    format!("  OX_FN void run(const ox::FaultSink& faults) const {{\n{lines}  }}\n")
}

fn points_and_run(part: &Part, module: &mut Module) -> String {
    let config = match part.config.specialisation() {
        Specialisation::Unrolled(Unrolling { vector, marches: true, .. }) => format!("run_marching<{vector}>"),
        Specialisation::Unrolled(Unrolling { vector, groups, axis, repeats, .. }) => {
            format!("run_unrolled<{groups}, {vector}, {axis}, {repeats}>")
        }
        Specialisation::Tiled(Teams { team, has_one_point: true, .. }) => format!("run_point<{team}>"),
        Specialisation::Tiled(Teams { down, across, team, flat, .. }) => {
            format!("run_tiles<{down}, {across}, {team}, {flat}>")
        }
        Specialisation::Pass(specialisation) => return passes::methods(part.launch, specialisation, module),
    };
    let reductions = reductions(part.launch, module);
    let each = |text: &dyn Fn(usize, &str) -> String| reductions.iter().map(|(n, ty)| text(*n, ty)).collect::<String>();
    let points = points(part, &each(&|n, ty| format!(", {ty}& total{n}")), module);
    let this = if reruns_on_fault(part) { "ox::rerunning(*this, faults)" } else { "*this" };
    let (block, work) = match part.task {
        Task::Grid => (
            ", u32 block",
            format!(
                "{}    ox::{config}({this}, block, fault{});\n{}",
                each(&|n, ty| format!("    {ty} total{n};\n")),
                each(&|n, _| format!(", total{n}")),
                each(&|n, _| format!(
                    "    ox::merge_block<{n}>(total{n});\n    if (threadIdx.x == 0) partials{n}[block] = total{n}.value;\n    \
                     faults.report(ox::fault_of(total{n}), kernel, position);\n"
                )),
            ),
        ),
        _ => ("", "    points<1, 1>({}, 0, fault);\n".to_owned()),
    };
    format!(
        "{points}\n  OX_FN void run(const ox::FaultSink& faults{block}) const {{\n    \
         ox::Fault fault = {{}};\n{work}    faults.report(fault, kernel, position);\n  }}\n"
    )
}

/// Whether the part gathers, and its body changes no memory. `reruns.cuh` says what that allows.
fn reruns_on_fault(Part { launch, task, .. }: &Part) -> bool {
    let writes_at_once = |role: &Role| role.writes() && !role.reduces() && role.reach != Reach::Point;
    *task == Task::Grid
        && launch.is_irregular()
        && !launch.is_stencil()
        && !launch.has_team()
        && !launch.has(writes_at_once)
}

/// Runs the body for `U` groups of `V` points. Outputs are stored last, so that the compiler may issue
/// all loads at once and load a shared neighbour only once. It drops the loads that the body never reads.
fn points(part: &Part, reductions: &str, module: &mut Module) -> String {
    let launch = part.launch;
    let Unrolling { axis, load_once, has_windows, marches, .. } = match part.config.specialisation() {
        Specialisation::Unrolled(unrolling) => unrolling,
        Specialisation::Tiled(_) | Specialisation::Pass(_) => Unrolling::SINGLE,
    };
    let group = format!("ox::moved({{}}, {axis}, u * step)");
    let (mut setup, mut loads, mut stores, mut arguments) =
        (String::new(), String::new(), String::new(), String::new());
    if let Some(Colouring { radius, colours, .. }) = launch.colouring() {
        let [plane, row, _] = colour_weights(radius, colours);
        setup += &format!("    if (!colouring.find<{colours}, {plane}, {row}>(at)) return;\n");
    }
    if launch.has_team() {
        setup += "    if (!ox::is_in_team()) return;\n";
    }
    for (n, binding) in launch.bindings.iter().enumerate() {
        let ty = (binding.spelling)(module);
        let layout = layout_of(launch, n);
        let first = format!("arg{n} + offset{layout}");
        if binding.role.follows_points() && layout == n {
            let known = if launch.is_dense() { "ox::dense" } else { "" };
            setup += &format!("    ox::Axes strides{n} = {known}(layout{n});\n");
            setup += &format!("    i64 offset{n} = ox::settled(ox::offset_of(at, strides{n}));\n");
        }
        if marches && binding.role.follows_points() && !binding.overwrites {
            let next_plane = format!("ox::moved({{}}, 0, 1 + {})", binding.role.radius());
            setup += &format!("    if (goes_on) ox::prefetch(ox::locate({first}, strides{layout}, {next_plane}));\n");
        }
        let argument = match (binding.role.on_gpu, binding.role.reach) {
            // The body takes what it writes through by reference.
            (Some(passing), _) if binding.role.writes() => {
                setup += &format!("    auto&& own{n} = {};\n", passing.argument_at(n));
                format!("own{n}")
            }
            (Some(passing), _) => known::argument(binding, passing, n, module),
            // A copy would have one thread load and store every member, however few the body touches.
            (None, Reach::Point) if part.task == Task::OnePoint && binding.memory().element_bytes > MOST_COPIED => {
                format!("*({first})")
            }
            (None, Reach::Point) => {
                let vector = format!("(ox::Packet<{ty}, V>*)ox::locate({first}, strides{layout}, {group})");
                let load = if load_once && !binding.role.writes() { "ox::load<true>" } else { "*" };
                setup += &format!("    ox::Packet<{ty}, V> values{n}[U];\n");
                // The compiler would keep this load for the paths that a fault cuts short.
                if !(binding.overwrites && reruns_on_fault(part)) {
                    loads += &format!("      values{n}[u] = {load}({vector});\n");
                }
                if binding.role.writes() {
                    stores += &match marches {
                        true => format!("      ox::store_once({vector}, values{n}[u]);\n"),
                        false => format!("      *{vector} = values{n}[u];\n"),
                    };
                }
                format!("values{n}[u].items[v]")
            }
            (None, Reach::Near { radius }) => {
                let rank = binding.memory().rank;
                let near = format!("ox::Near<{ty}, {rank}, {radius}, V>{{{first}, {group}, v, strides{layout}}}");
                if has_windows && radius == 1 {
                    let window = format!("ox::Window<{ty}, {rank}, U, V, {axis}>");
                    setup += &format!("    {window} window{n}({first}, strides{layout});\n");
                    format!("typename {window}::Point{{&window{n}, u, {near}}}")
                } else {
                    near
                }
            }
            (None, Reach::Coloured { radius, colours }) => {
                let (rank, [plane, row, _]) = (binding.memory().rank, colour_weights(radius, colours));
                format!("ox::Coloured<{ty}, {rank}, {radius}, {colours}, {plane}, {row}>{{{first}, strides{layout}}}")
            }
            (None, Reach::Index { rank }) => {
                format!("ox::global_index<{rank}>(origin{n}, ox::moved(at, {axis}, u * step), v)")
            }
            (None, _) => format!("total{n}"),
        };
        arguments += &listed(binding, &ty, &argument);
    }
    let body = (launch.kernel.define)(module);
    let leader_only =
        if launch.has_rows() || launch.has_team() { "    if (!ox::leads_team(fault.team)) return;\n" } else { "" };
    let goes_on = if marches { ", bool goes_on = false" } else { "" };
    let unless_faulty = if reruns_on_fault(part) { "    if (fault) return;\n" } else { "" };
    let each_group = "#pragma unroll\n    for (int u = 0; u < U; ++u) {\n";
    format!(
        "  template <int U, int V> OX_FN void points(ox::Axes at, i64 step, ox::Fault& fault{reductions}{goes_on}) const {{\n{setup}\
         {each_group}{loads}    }}\n\
         {each_group}#pragma unroll\n      for (int v = 0; v < V; ++v)\n        {body}(fault{arguments});\n    }}\n\
         {unless_faulty}{leader_only}{each_group}{stores}    }}\n  }}\n"
    )
}
