//! The one parameter of a GPU's kernel: its members as C++, and the bytes that they hold.

use super::config::LaunchConfig;
use super::node::{Node, Part, Scratch, Task, partial_bytes};
use crate::lang::Module;
use crate::launch::{Binding, Launch, Reach};
use crate::memory::ALIGNMENT;

/// A part is aligned for any argument, so that where it starts does not change its layout.
pub const PART_ALIGNMENT: usize = ALIGNMENT;

/// Arrays with the same strides share one offset, which saves a stencil many registers.
pub fn layout_of(launch: &Launch, position: usize) -> usize {
    let strides =
        |binding: &Binding| binding.raw.as_ref().filter(|_| binding.role.follows_points()).map(|raw| raw.strides);
    let mine = strides(&launch.bindings[position]);
    // A pass runs on a rank's own arrays and on copies of their rims, and should compile once. Only its coupled fields
    // are sure to be alike in both.
    let group = |position: usize| match &launch.pass {
        Some(pass) if !pass.parts.is_iterated(position) => Err(position),
        Some(_) => Ok(launch.bindings[position].role.writes()),
        None => Ok(false),
    };
    let is_alike =
        |&other: &usize| mine.is_some() && strides(&launch.bindings[other]) == mine && group(other) == group(position);
    (0..position).find(is_alike).unwrap_or(position)
}

/// An argument as it follows others in the body's call. Those of an array of fields make one array together.
pub fn listed(binding: &Binding, ty: &str, argument: &str) -> String {
    let name = binding.name;
    let Some([place, count]) = binding.member else { return format!(",\n          /* {name} */ {argument}") };
    let opening = if place == 0 { format!("/* {name} */ ox::array(") } else { "    ".to_owned() };
    let pointer = match (binding.role.reach, binding.role.writes()) {
        (Reach::Point, true) => "&".to_owned(),
        (Reach::Point, false) => format!("(const {ty}*)&"),
        _ => String::new(),
    };
    format!(",\n          {opening}{pointer}{argument}{}", if place + 1 == count { ")" } else { "" })
}

/// Takes a part's members in order, so that their bytes and their C++ declarations cannot disagree.
struct Members<'a> {
    bytes: Vec<u8>,
    /// `None` while a launch is packed, which has no time to write C++.
    declarations: Option<(&'a mut Module, &'a mut String)>,
}

impl Members<'_> {
    fn align(&mut self, alignment: usize) {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
    }

    fn add(&mut self, declaration: impl FnOnce(&mut Module) -> String, bytes: &[u8], alignment: usize) {
        if let Some((module, text)) = &mut self.declarations {
            **text += &format!("  {};\n", declaration(module));
        }
        self.align(alignment);
        self.bytes.extend(bytes);
    }

    fn words(&mut self, declaration: impl FnOnce(&mut Module) -> String, words: impl IntoIterator<Item = usize>) {
        self.add(declaration, &[], size_of::<u64>());
        self.bytes.extend(words.into_iter().flat_map(|word| (word as u64).to_ne_bytes()));
    }
}

fn list_members(part: &Part, partials: usize, members: &mut Members) {
    let Part { launch, task, config, .. } = part;
    let kernel = std::ptr::from_ref(launch.kernel).expose_provenance();
    members.words(|_| "u64 kernel, position".to_owned(), [kernel, part.position]);
    if let Some(skip_flag) = &launch.skip_flag {
        members.words(|_| "const bool* skip".to_owned(), [skip_flag.address]);
    }
    match (task, config) {
        (Task::Grid, LaunchConfig::Unrolled(config)) => {
            members.words(|_| "ox::Geometry geometry".to_owned(), config.words())
        }
        (Task::Grid, LaunchConfig::Tiled(config)) => members.words(|_| "ox::Tiles tiles".to_owned(), config.words()),
        (Task::Grid, LaunchConfig::Pass(config)) => members.words(|_| "ox::Pass pass".to_owned(), config.words()),
        (Task::Merge, _) => members.words(|_| "u64 blocks, sweeps".to_owned(), [config.blocks(), launch.sweeps()]),
        (Task::OnePoint, _) => {}
    }
    if let Some(colouring) = launch.colouring().filter(|_| *task != Task::Merge) {
        members.words(|_| "ox::Colouring colouring".to_owned(), [colouring.first, launch.extent[2]]);
    }
    let mut partials = partials + part.partials;
    for (n, binding) in launch.bindings.iter().enumerate() {
        let ty = binding.spelling;
        match (binding.role.on_gpu, &binding.raw) {
            (_, Some(result)) if binding.role.reduces() => {
                for (name, address) in [("partials", partials), ("result", result.address)] {
                    members.words(|module| format!("decltype({}::value)* {name}{n}", ty(module)), [address]);
                }
                partials += partial_bytes(launch, result, config);
            }
            _ if binding.role.reduces() || *task == Task::Merge => {}
            (Some(passing), _) => {
                let declaration = |module: &mut Module| format!("{} arg{n}", passing.member.replace("$T", &ty(module)));
                members.add(declaration, &(passing.bytes)(binding), binding.role.alignment());
            }
            (None, Some(array)) => {
                members.words(|module| format!("{}* arg{n}", ty(module)), [array.address]);
                if layout_of(launch, n) == n {
                    members.words(|_| format!("ox::Axes layout{n}"), array.strides.map(|stride| stride as usize));
                }
            }
            (None, None) => members.words(|_| format!("ox::Axes origin{n}"), launch.origin),
        }
    }
}

impl Node<'_> {
    /// The bytes of the entry point's one parameter.
    pub fn parameters(&self, scratch: &Scratch) -> Vec<u8> {
        let mut members = Members { bytes: Vec::with_capacity(512), declarations: None };
        for part in self.parts() {
            list_members(part, scratch.partials, &mut members);
            members.align(PART_ALIGNMENT);
        }
        members.words(|_| String::new(), [scratch.fault_claim, scratch.fault_record]);
        members.align(PART_ALIGNMENT);
        members.bytes
    }
}

/// The members of a part's struct.
pub fn declarations(part: &Part, module: &mut Module) -> String {
    let mut text = String::new();
    list_members(part, 0, &mut Members { bytes: vec![], declarations: Some((module, &mut text)) });
    text
}
