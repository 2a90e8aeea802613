//! What an app declares about its solution, so that the shared code can split, write and draw it.

use crate::config::NamedFile;
use crate::formats::fields::Format;
use crate::util::{Place, Refusal, words};

/// The array that is a job's solution.
pub struct Layout {
    /// The name of its dataset, such as `temperature`.
    pub name: &'static str,
    pub shape: Vec<usize>,
    /// The key that sets the shape, which is blamed if the problem is too large.
    pub place: Place,
    pub size_in_words: String,
    /// Where its points lie, if they form a grid in space. An HDF5 result then gets an XDMF file.
    pub geometry: Option<Geometry>,
    pub decomposition: Decomposition,
    pub outputs: OutputKinds,
}

impl Layout {
    /// That of a field of one to three axes with unit spacing, which has every kind of output.
    pub fn of_field(name: &'static str, shape: &[usize], place: &Place) -> Self {
        let axes = shape.len();
        let geometry = Geometry {
            spacing: vec![1.0; axes],
            origin: vec![0.0; axes],
            planes: vec![vec![]; axes],
            axis_names: &["i", "j", "k"][..axes],
        };
        Self {
            name,
            shape: shape.to_vec(),
            place: place.clone(),
            size_in_words: words::shape(shape),
            geometry: Some(geometry),
            decomposition: Decomposition::Blocks,
            outputs: OutputKinds {
                check_format: |file| Format::of(file).map(drop),
                picture: (axes > 1).then_some(Picture::HeatMap),
                history: Some(HistoryKind::Monitored),
                checkpoints: true,
                explains_failure: false,
            },
        }
    }
}

/// Where the points of a grid lie. Each list has an item for each axis.
pub struct Geometry {
    /// The mean.
    pub spacing: Vec<f64>,
    /// The position of the first point, if the cells are equal.
    pub origin: Vec<f64>,
    /// Otherwise, where each cell starts, and then their end.
    pub planes: Vec<Vec<f64>>,
    pub axis_names: &'static [&'static str],
}

impl Geometry {
    pub fn is_graded(&self) -> bool {
        self.planes.iter().any(|planes| !planes.is_empty())
    }

    /// Where each of so many `cells` along an axis starts, and then their end.
    pub fn faces(&self, axis: usize, cells: usize) -> Vec<f64> {
        let equal = |face: usize| (self.origin[axis] - 0.5 * self.spacing[axis]) + face as f64 * self.spacing[axis];
        (0..=cells).map(|face| self.planes[axis].get(face).copied().unwrap_or_else(|| equal(face))).collect()
    }

    /// The centre of a cell along an axis.
    pub fn centre(&self, axis: usize, cell: usize) -> f64 {
        match self.planes[axis].get(cell..cell + 2) {
            Some(faces) => 0.5 * (faces[0] + faces[1]),
            None => self.origin[axis] + cell as f64 * self.spacing[axis],
        }
    }
}

/// How ranks share a problem.
#[derive(Clone, Copy, PartialEq)]
pub enum Decomposition {
    /// Each has a block of the solution's grid.
    Blocks,
    /// Each has consecutive rows of a matrix.
    Rows,
    /// Each has the atoms in a part of space.
    Subdomains,
}

/// The files that a job may ask for.
pub struct OutputKinds {
    /// Refuses an `output.file` in a format that the app cannot write.
    pub check_format: fn(&NamedFile) -> Result<(), Refusal>,
    /// What `output.image` shows.
    pub picture: Option<Picture>,
    /// What `output.history` holds.
    pub history: Option<HistoryKind>,
    pub checkpoints: bool,
    /// Whether the picture and the history show why a run failed, and so are written then too.
    pub explains_failure: bool,
}

/// What an image shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Picture {
    /// A plane of the solution.
    HeatMap,
    /// A solution of one axis, as a curve.
    Profile,
    /// The monitored value of each iteration.
    Residuals,
    /// The app draws it.
    Own,
}

/// What a history holds.
#[derive(Clone, Copy, PartialEq)]
pub enum HistoryKind {
    /// The monitored value of each iteration. Results and checkpoints hold it too.
    Monitored,
    /// The app writes it as the run goes, and saves it with its state.
    Own,
}
