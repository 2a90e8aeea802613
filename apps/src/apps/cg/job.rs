//! The job's `[cg]` table.

use oxsolve_solvers::sparse::{self, Criterion, MAX_DEGREE, MAX_MODES, MAX_RESTART, Method, Preconditioning};
use oxsolve_solvers::sparse::{System, files, poisson_nonzeros};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::app::{FileRef, ShowFile};
use crate::config::{
    Count, Entry, Iterations, NonNegative, Precision, Spanned, ValueOr, job_value, name_of, read_shape,
};
use crate::formats::fields::{FieldEntry, MAX_COLUMNS, Source};
use crate::util::{Place, Refusal, words};

/// The table as it is written.
#[derive(Deserialize)]
#[serde(expecting = "name a file, or write matrix = { poisson = [64, 64, 64] }")]
pub struct Table {
    matrix: ValueOr<GridTable>,
    rhs: Option<FieldEntry>,
    initial: Option<FieldEntry>,
    method: Option<Entry>,
    restart: Option<Count<1, MAX_RESTART>>,
    preconditioner: Option<Entry>,
    degree: Option<Degree>,
    criterion: Option<CriterionName>,
    tolerance: Option<NonNegative>,
    max_iterations: Option<Iterations>,
    block_size: Option<Spanned<Count<1, MAX_MODES>>>,
    near_nullspace: Option<FieldEntry>,
    coordinates: Option<FieldEntry>,
}

#[derive(Deserialize)]
#[serde(expecting = "give the grid, as in matrix = { poisson = [64, 64, 64] }")]
struct GridTable {
    poisson: GridSize,
}

job_value! {
    GridSize(Vec<usize>) = |entry| read_shape(entry, entry.list(1..=3, "a list of 1 to 3 lengths")?, 1);
    CriterionName(Criterion) = |entry| entry.one_of(&CRITERIA);
    Degree(usize) = |entry| {
        let odd = entry.count(1..=MAX_DEGREE).ok().filter(|degree| degree % 2 == 1);
        odd.ok_or_else(|| entry.expected(format_args!("an odd number from 1 to {MAX_DEGREE}")))
    };
}

/// The values of `criterion`.
pub const CRITERIA: [(&str, Criterion); 2] = [("scaled", Criterion::Scaled), ("residual", Criterion::Residual)];

/// Where the matrix comes from.
pub enum MatrixSource {
    /// One, or several of one pattern, each for a column of the solution.
    Files(Vec<Source>),
    Poisson(Vec<usize>),
}

/// When a column is solved.
#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    pub criterion: Criterion,
    pub tolerance: Option<f64>,
    /// Whether the aim is a right `x`, as it is if the job gives no tolerance.
    pub tests_error: bool,
}

/// What the table says, with defaults filled in. The start of each file has been read, for its size.
pub struct Settings {
    pub matrix: MatrixSource,
    pub rows: usize,
    /// At least as many as the matrix has.
    pub entries: u128,
    /// The one that the job names, or else those in the matrices' files.
    pub rhs: Vec<Source>,
    pub initial: Option<Source>,
    /// Each is absent if the solver is to choose it.
    pub method: Option<Method>,
    pub restart: Option<usize>,
    pub preconditioner: Option<Preconditioning>,
    pub block_size: Option<usize>,
    pub near_nullspace: Option<Source>,
    pub coordinates: Option<Source>,
    pub target: Target,
    /// For each right-hand side.
    pub max_iterations: u64,
    table: Entry,
}

pub const AUTO: &str = "auto";
const DEFAULT_RESTART: usize = 30;
const DEFAULT_DEGREE: usize = 3;

/// The values of `method`.
pub fn methods(restart: Option<usize>) -> [(&'static str, Option<Method>); 7] {
    let gmres = Method::Gmres { restart: restart.unwrap_or(DEFAULT_RESTART) };
    [
        None,
        Some(Method::Cg),
        Some(Method::OneSumCg),
        Some(Method::MinRes),
        Some(Method::BiCgStab),
        Some(gmres),
        Some(Method::Direct),
    ]
    .map(|method| (method.map_or(AUTO, Method::name), method))
}

/// The values of `preconditioner`.
pub fn preconditioners(degree: Option<usize>) -> [(&'static str, Option<Preconditioning>); 7] {
    use Preconditioning::{Amg, Block, Chebyshev, Ilu, Jacobi};
    let chebyshev = Chebyshev { degree: degree.unwrap_or(DEFAULT_DEGREE) };
    [None, Some(Preconditioning::None), Some(Jacobi), Some(chebyshev), Some(Amg), Some(Ilu), Some(Block)]
        .map(|preconditioner| (preconditioner.map_or(AUTO, Preconditioning::name), preconditioner))
}

/// Refuses a key of the `table` that has no effect beside the others.
fn check_effects(
    table: &Entry,
    method: Option<Method>,
    preconditioner: Option<Preconditioning>,
) -> Result<(), Refusal> {
    use Preconditioning::{Amg, Block, Chebyshev};
    let is_direct = method == Some(Method::Direct);
    let of_method = format!("with method = \"{}\"", method.map_or(AUTO, Method::name));
    let of_preconditioner = format!("with preconditioner = \"{}\"", preconditioner.map_or(AUTO, Preconditioning::name));
    let of_either = if is_direct { &of_method } else { &of_preconditioner };
    let may_be_multigrid = !is_direct && matches!(preconditioner, None | Some(Amg | Block));
    let has_modes = table.get("near_nullspace").is_some();
    let rules = [
        (
            "preconditioner",
            !is_direct || matches!(preconditioner, None | Some(Preconditioning::None)),
            &*of_method,
            "an iterative method",
        ),
        ("restart", matches!(method, None | Some(Method::Gmres { .. })), &of_method, "gmres"),
        ("degree", matches!(preconditioner, Some(Chebyshev { .. })), of_either, "chebyshev"),
        ("block_size", may_be_multigrid, of_either, "amg"),
        ("near_nullspace", may_be_multigrid, of_either, "amg"),
        ("coordinates", may_be_multigrid, of_either, "amg"),
        ("coordinates", !has_modes, "beside near_nullspace", "it in place of that"),
    ];
    let broken = rules
        .into_iter()
        .find_map(|(key, has_effect, when, cure)| Some((table.get(key).filter(|_| !has_effect)?, when, cure)));
    broken.map_or(Ok(()), |(entry, when, cure)| {
        Err(entry.place.refuse(format_args!("it has no effect {when}; remove it, or use {cure}")))
    })
}

impl Settings {
    /// Those of `table`, which was read from `entry`.
    pub fn new(table: Table, entry: &Entry, precision: Precision) -> Result<Self, Refusal> {
        let (restart, block_size) = (table.restart.map(|it| it.0), table.block_size.as_ref().map(|it| it.value.0));
        let method = table.method.map_or(Ok(None), |name| name.one_of(&methods(restart)))?;
        let known = preconditioners(table.degree.map(|it| it.0));
        let preconditioner = table.preconditioner.map_or(Ok(None), |name| name.one_of(&known))?;
        check_effects(entry, method, preconditioner)?;
        let tolerance = table.tolerance.as_ref().map_or(sparse::Settings::TESTED_AT, |it| it.0);
        let target = Target {
            criterion: table.criterion.map(|it| it.0).unwrap_or_default(),
            tolerance: Some(tolerance).filter(|&tolerance| tolerance > 0.0),
            tests_error: table.tolerance.is_none(),
        };

        let (matrix, rows, entries, has_rhs) = read_matrix(table.matrix)?;
        let vectors =
            |file: Option<FieldEntry>, names| file.map(|it| Source::vectors(&it, names, rows, precision)).transpose();
        let near_nullspace = table.near_nullspace.map(|file| read_modes(&file, rows)).transpose()?;
        let coordinates =
            table.coordinates.map(|file| Source::table(&file, &["coordinates", "nodes", "points"])).transpose()?;
        if let Some(Spanned { entry, .. }) = table.block_size.filter(|size| !rows.is_multiple_of(size.value.0)) {
            return Err(entry.expected(format_args!("the unknowns of a node, which divide the matrix's {rows} rows")));
        }
        let carried = |source: &Source| {
            (source.carried_vectors(rows, precision))
                .map_err(|Refusal(fault)| Refusal(format!("{fault}, or name another file as cg.rhs")))
        };
        let rhs = match (vectors(table.rhs, &["rhs", "b"])?, &matrix) {
            (None, MatrixSource::Files(sources)) if has_rhs => sources.iter().map(carried).collect::<Result<_, _>>()?,
            (named, _) => Vec::from_iter(named),
        };
        let settings = Self {
            matrix,
            rows,
            entries,
            rhs,
            initial: vectors(table.initial, &["initial", "solution", "x0", "x"])?,
            method,
            restart,
            preconditioner,
            block_size,
            near_nullspace,
            coordinates,
            target,
            max_iterations: table.max_iterations.map_or(100_000, |count| count.0),
            table: entry.clone(),
        };
        settings.check_columns().map(|()| settings)
    }

    fn check_columns(&self) -> Result<(), Refusal> {
        let (wanted, is_list) = (self.columns(), self.matrices().len() > 1);
        let misfits = |source: &&Source| source.columns() != 1 && (source.columns() != wanted || self.rhs.len() > 1);
        if let Some(rhs) = self.rhs.iter().find(misfits) {
            let (found, cure) = (rhs.columns(), "give one for each, or one for all");
            return Err(rhs
                .file
                .refuse(format_args!("it has {found} right-hand sides, but the job has {wanted} matrices; {cure}")));
        }
        let Some(initial) = self.initial.as_ref().filter(|initial| ![1, wanted].contains(&initial.columns())) else {
            return Ok(());
        };
        let wanted =
            if is_list { format!("{wanted} matrices") } else { words::counted(wanted as u64, "right-hand side") };
        let (found, cure) = (initial.columns(), "give one guess for each, or one for all");
        Err(initial.file.refuse(format_args!("it has {found} columns, but the job has {wanted}; {cure}")))
    }

    /// Whether the solver chooses the method or the preconditioner.
    pub fn chooses(&self) -> bool {
        self.method.is_none() || self.preconditioner.is_none() && self.method != Some(Method::Direct)
    }

    /// The files of the matrices, unless the matrix is generated.
    pub fn matrices(&self) -> &[Source] {
        if let MatrixSource::Files(sources) = &self.matrix { sources } else { &[] }
    }

    /// The number of systems: one for each matrix of a list, or else for each right-hand side.
    pub fn columns(&self) -> usize {
        if self.matrices().len() > 1 { self.matrices().len() } else { self.rhs.first().map_or(1, Source::columns) }
    }

    /// Whether enough columns of one matrix may be solved by CG to share its reads.
    pub fn shares_reads(&self) -> bool {
        self.matrices().len() <= 1
            && self.columns() > System::<f64>::AHEAD
            && self.method.is_none_or(|it| it == Method::Cg)
    }

    /// The right-hand side, if the job names one.
    pub fn named_rhs(&self) -> &[Source] {
        if self.table.get("rhs").is_some() { &self.rhs } else { &[] }
    }

    /// Where `b` comes from, in words.
    pub fn rhs_origin(&self) -> String {
        match (&self.rhs[..], self.named_rhs()) {
            ([], _) => "A * ones, since the job names no cg.rhs".into(),
            (_, [source]) => source.file.path.display().to_string(),
            ([source], _) => format!("the right-hand side in the matrix file {}", source.file.path.display()),
            _ => "the right-hand side in each matrix file".into(),
        }
    }

    /// Where `key` was written, or else where it would be.
    pub fn place_of(&self, key: &str) -> Place {
        let unwritten = || self.table.place.child(key, self.table.place.origin.clone());
        self.table.get(key).map_or_else(unwritten, |entry| entry.place.clone())
    }

    /// As [`App::settings`](crate::app::App::settings), with this `rhs`.
    pub fn to_json(&self, rhs: &[Source], show: ShowFile) -> Json {
        let mut show = |sources: &[Source]| match sources {
            [] => Json::Null,
            [_] => show(FileRef::Fields(sources)),
            _ => sources.iter().map(|source| show(source.into())).collect(),
        };
        let restart = if let Some(Method::Gmres { restart }) = self.method { Some(restart) } else { self.restart };
        let degree =
            if let Some(Preconditioning::Chebyshev { degree }) = self.preconditioner { Some(degree) } else { None };
        // Checkpoints of multigrid know a block size that the job does not give as one.
        let block_size = self.block_size.or((self.preconditioner == Some(Preconditioning::Amg)).then_some(1));
        json!({
            "matrix": match &self.matrix {
                MatrixSource::Files(sources) => show(sources),
                MatrixSource::Poisson(shape) => json!({"poisson": shape}),
            },
            "rhs": show(rhs),
            "initial": show(self.initial.as_slice()),
            "method": self.method.map_or(AUTO, Method::name),
            "restart": restart,
            "preconditioner": self.preconditioner.map_or(AUTO, Preconditioning::name),
            "degree": degree,
            "block_size": block_size,
            "near_nullspace": show(self.near_nullspace.as_slice()),
            "coordinates": show(self.coordinates.as_slice()),
            "criterion": name_of(self.target.criterion, &CRITERIA),
            "tolerance": (!self.target.tests_error).then_some(self.target.tolerance.unwrap_or(0.0)),
            "max_iterations": self.max_iterations,
        })
    }
}

fn read_modes(entry: &FieldEntry, rows: usize) -> Result<Source, Refusal> {
    let source = Source::vectors(entry, &["near_nullspace", "modes"], rows, Precision::F64)?;
    match source.columns() {
        ..=MAX_MODES => Ok(source),
        count => Err(source.file.refuse(format_args!("it has {count} columns; give at most {MAX_MODES} vectors"))),
    }
}

/// The matrix, its rows and entries, and whether a file has right-hand sides too.
fn read_matrix(matrix: ValueOr<GridTable>) -> Result<(MatrixSource, usize, u128, bool), Refusal> {
    let entry = &match matrix {
        ValueOr::Value(entry) => entry,
        ValueOr::Table(GridTable { poisson: GridSize(shape) }) => {
            let (rows, entries) = (shape.iter().product(), poisson_nonzeros(&shape));
            return Ok((MatrixSource::Poisson(shape), rows, entries, false));
        }
    };
    let wanted = "a file name in quotes, a list of them, or a table like { poisson = [64, 64, 64] }";
    let names =
        if entry.text().is_some() { std::slice::from_ref(entry) } else { entry.list(1..=MAX_COLUMNS, wanted)? };
    let (mut sources, mut first, mut most, mut any_has_rhs) = (vec![], None, 0, false);
    for name in names {
        let source = Source::matrix(name)?;
        let files::Header { rows, columns, entries, has_rhs, .. } =
            files::read_header(&source.file.path).map_err(|error| name.place.refuse(error))?;
        let size = *first.get_or_insert(rows);
        if rows != columns || rows == 0 {
            let fault = format_args!(
                "it is {rows} x {columns}, and a system needs a square matrix of at least one row; name one"
            );
            return Err(source.file.refuse(fault));
        } else if rows != size {
            return Err(source.file.refuse(format_args!(
                "it has {rows} rows, and the first matrix {size}; list matrices of one pattern"
            )));
        }
        (most, any_has_rhs) = (most.max(entries), any_has_rhs || has_rhs);
        sources.push(source);
    }
    Ok((MatrixSource::Files(sources), first.unwrap_or(0), most.into(), any_has_rhs))
}
