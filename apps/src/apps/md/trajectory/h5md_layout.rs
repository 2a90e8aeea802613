//! The groups, datasets and units of an H5MD 1.1 file.

use oxsolve_solvers::md::Units;
use oxsolve_solvers::md::files::Frame;

use crate::apps::md::journal::{BASIC, NAMES};
use crate::formats::hdf5::{Attribute, Dataset, Element, Tree};

/// Raised whenever the file's contents change their meaning.
const FORMAT_VERSION: u64 = 1;
const PARTICLES: &str = "particles/trajectory";
/// The elementary charge times Avogadro's number, over 1000.
const KILOJOULES_A_MOLE_IN_AN_ELECTRONVOLT: f64 = 96.485_332_123_310_02;

/// What a dataset holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Observable(usize),
    Edges,
    Force,
    Velocity,
    Image,
    Position,
    Time,
    Step,
    Id,
    Species,
    Mass,
}

/// The datasets that are written once.
const FIXED: [Content; 3] = [Content::Id, Content::Species, Content::Mass];

/// That of each dataset, in the order of their numbers.
pub fn contents(frame: &Frame) -> Vec<Content> {
    growing(frame).chain(FIXED).collect()
}

fn growing(frame: &Frame) -> impl Iterator<Item = Content> {
    let optional = [(frame.forces, Content::Force), (frame.velocities, Content::Velocity)];
    let optional = optional.into_iter().filter_map(|(wanted, content)| wanted.then_some(content));
    let always = [Content::Edges, Content::Image, Content::Position, Content::Time, Content::Step];
    (0..BASIC).map(Content::Observable).chain(optional).chain(always)
}

/// What forces are multiplied by. MDAnalysis cannot open a file that has them in eV/Å.
pub fn force_factor(units: Units) -> f64 {
    if units == Units::Metal { KILOJOULES_A_MOLE_IN_AN_ELECTRONVOLT } else { 1.0 }
}

/// The file, with room for `frames` frames.
pub fn tree(frame: &Frame, frames: u64) -> Tree {
    let dataset = |content: Content| content.dataset(frame, frames as usize);
    let links = growing(frame).filter(|&content| content != Content::Position).filter_map(Content::element);
    let links = links.flat_map(|element| {
        [(Content::Step, "step"), (Content::Time, "time")]
            .map(|(content, name)| [dataset(content).name, format!("{element}/{name}")])
    });
    let boundary = frame.bounds.periodic.map(|periodic| if periodic { "periodic" } else { "none" }.to_owned());
    let cell = vec![
        ("dimension", Attribute::Count(3)),
        ("boundary", Attribute::Texts(boundary.into())),
        ("low", Attribute::Numbers(frame.bounds.low.into())),
        ("high", Attribute::Numbers(frame.bounds.high.into())),
    ];
    let parameters = vec![("format_version", Attribute::Count(FORMAT_VERSION)), ("units", text(frame.units.name()))];
    let groups = [
        ("h5md", vec![("version", Attribute::Counts(vec![1, 1]))]),
        ("h5md/author", vec![("name", text("unknown"))]),
        ("h5md/creator", vec![("name", text("oxsolve")), ("version", text(env!("CARGO_PKG_VERSION")))]),
        ("h5md/modules/units", vec![("version", Attribute::Counts(vec![1, 0])), ("system", Attribute::Code(*b"SI"))]),
        ("parameters", parameters),
        (&format!("{PARTICLES}/box"), cell),
    ];
    Tree {
        growing: growing(frame).map(dataset).collect(),
        fixed: FIXED.map(dataset).into(),
        groups: groups.map(|(path, attributes)| (path.to_owned(), attributes)).into(),
        links: links.collect(),
    }
}

impl Content {
    /// The group in which it is the `value`, beside a `step` and a `time`.
    fn element(self) -> Option<String> {
        match self {
            Self::Observable(number) => Some(format!("observables/{}", NAMES[number])),
            Self::Time | Self::Step | Self::Id | Self::Species | Self::Mass => None,
            _ => Some(format!("{PARTICLES}/{}", self.name())),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Observable(number) => NAMES[number],
            Self::Edges => "box/edges",
            Self::Force => "force",
            Self::Velocity => "velocity",
            Self::Image => "image",
            Self::Position => "position",
            Self::Time => "position/time",
            Self::Step => "position/step",
            Self::Id => "id",
            Self::Species => "species",
            Self::Mass => "mass",
        }
    }

    fn dataset(self, frame: &Frame, frames: usize) -> Dataset {
        let atoms = frame.atoms as usize;
        let shape = match self {
            Self::Observable(_) | Self::Time | Self::Step => vec![frames],
            Self::Edges if frame.bounds.is_tilted() => vec![frames, 3, 3],
            Self::Edges => vec![frames, 3],
            Self::Force | Self::Velocity | Self::Image | Self::Position => vec![frames, atoms, 3],
            Self::Id | Self::Species | Self::Mass => vec![atoms],
        };
        let element = match self {
            Self::Step | Self::Id => Element::U64,
            Self::Image | Self::Species => Element::I32,
            _ => Element::F64,
        };
        let mut attributes: Vec<_> = self.unit(frame.units).map(|unit| ("unit", text(unit))).into_iter().collect();
        if self == Self::Species {
            let names = frame.species.iter().map(|species| species.name.clone().unwrap_or_default());
            attributes.push(("names", Attribute::Texts(names.collect())));
        }
        let name = self.element().map_or_else(|| format!("{PARTICLES}/{}", self.name()), |group| group + "/value");
        Dataset { name, element, shape, attributes }
    }

    /// MDAnalysis demands four units by default. Reduced quantities get its own, so that it changes no number.
    fn unit(self, units: Units) -> Option<&'static str> {
        let real = units == Units::Real;
        let pick = |if_real, otherwise| Some(if real { if_real } else { otherwise });
        match self {
            Self::Edges | Self::Position => Some("Angstrom"),
            Self::Time => pick("fs", "ps"),
            Self::Velocity => pick("Angstrom fs-1", "Angstrom ps-1"),
            Self::Force => pick("kcal mol-1 Angstrom-1", "kJ mol-1 Angstrom-1"),
            Self::Step | Self::Image | Self::Id | Self::Species => None,
            Self::Mass | Self::Observable(_) if units == Units::Lj => None,
            Self::Mass => Some("g mol-1"),
            Self::Observable(_) => match self.name() {
                "temp" => Some("K"),
                "press" => pick("atm", "bar"),
                _ => pick("kcal mol-1", "eV"),
            },
        }
    }
}

fn text(text: &str) -> Attribute {
    Attribute::Text(text.to_owned())
}
