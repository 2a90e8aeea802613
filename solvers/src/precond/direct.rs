//! A sparse factorisation on the host of rank zero, as the inverse of a whole system or of a last level.

use super::Preconditioner;
use crate::linalg::{DistributedCsr, Workers};
use crate::matrix::Operator;
use crate::support::{Error, Result, convert, refuse};
use oxsolve_direct::{Factors, Plan};
use oxsolve_kernels::{Buffer, Bytes, Or, Real, Script, available_host_memory};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The share of the host's free memory that a factorisation may take.
const MEMORY_SHARE: f64 = 0.7;

/// A whole matrix with sorted rows, on the host.
pub struct HostMatrix {
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

/// What a factorisation will take. Every rank knows it.
#[derive(Debug, Clone, Copy)]
pub struct DirectCost {
    pub bytes: Bytes,
    pub flops: f64,
    /// The memory that it may take.
    pub most_bytes: Bytes,
}

/// A matrix that has been ordered and analysed.
pub struct DirectPlan {
    workers: Workers,
    /// Where each rank's rows start, and then their end.
    starts: Vec<usize>,
    /// Only on rank zero.
    whole: Option<(Plan, HostMatrix)>,
    pub cost: DirectCost,
}

/// Solves by the factors. In each solve the ranks send their rows to rank zero, and the device waits for the host.
pub struct Direct {
    /// Only on rank zero.
    plan: Option<Plan>,
    solver: Arc<Mutex<HostSolver>>,
    pub is_cholesky: bool,
    /// Whether a pivot has had to be made up, as one of a singular matrix has.
    pub is_perturbed: bool,
}

struct HostSolver {
    workers: Workers,
    starts: Vec<usize>,
    factors: Option<Factors>,
    /// This rank's rows of the right-hand side, and then of the solution.
    on_device: Buffer<f64>,
    /// The same, and on rank zero the other ranks' too.
    on_host: Vec<f64>,
}

/// A failure of the factorisation or of a matching, as a refusal of the matrix.
pub fn blame(error: oxsolve_direct::Error) -> Error {
    Error::Problem { setting: "matrix", problem: error.to_string() }
}

fn most_bytes() -> u64 {
    (MEMORY_SHARE * available_host_memory() as f64) as u64
}

impl HostMatrix {
    /// Only rank zero gets it.
    pub fn gather(a: &DistributedCsr, workers: &Workers) -> Result<Option<Self>> {
        let entries = a.nonzeros(workers)?;
        if u32::try_from(entries).is_err() {
            return Err(blame(oxsolve_direct::Error::TooLarge { bytes: 12 * entries, most_bytes: 12 << 32 }));
        }
        let whole = a.on_first_rank(workers)?;
        workers.each(|| {
            let offsets = whole.offsets.to_vec()?.into_iter().map(|offset| offset as u32).collect();
            let matrix = Self { offsets, columns: whole.columns.to_vec()?, values: whole.values.to_vec()? };
            Ok((workers.ranks.rank() == 0).then_some(matrix))
        })
    }

    pub fn view(&self) -> oxsolve_direct::Csr<'_> {
        oxsolve_direct::Csr { offsets: &self.offsets, columns: &self.columns, values: &self.values }
    }
}

impl DirectPlan {
    /// If it `is_symmetric`, it must be so to within rounding.
    pub fn new(a: &DistributedCsr, is_symmetric: bool, workers: &Workers) -> Result<Self> {
        let matrix = HostMatrix::gather(a, workers)?;
        let analyse = |matrix: HostMatrix| Ok((Plan::new(matrix.view(), is_symmetric).map_err(blame)?, matrix));
        let whole = workers.each(|| matrix.map(analyse).transpose())?;
        let own = whole.as_ref().map_or([0; 3], |(plan, _)| [plan.bytes(), plan.flops() as u64, most_bytes()]);
        let [bytes, flops, most] = workers.ranks.broadcast(0, &[own])?[0];
        let cost = DirectCost { bytes: Bytes(bytes.into()), flops: flops as f64, most_bytes: Bytes(most.into()) };
        Ok(Self { workers: workers.clone(), starts: a.columns.starts.clone(), whole, cost })
    }

    pub fn factorise(self) -> Result<Direct> {
        let Self { workers, starts, whole, cost: DirectCost { bytes, most_bytes, .. } } = self;
        if bytes > most_bytes {
            refuse!("method", "the factors need {bytes}, and the host can spare {most_bytes}; use another method");
        }
        let (rank, (plan, matrix)) = (workers.ranks.rank(), whole.unzip());
        let (own, total) = (starts[rank + 1] - starts[rank], starts[starts.len() - 1]);
        let (on_device, on_host) = (workers.zeros(own)?, vec![0.0; if rank == 0 { total } else { own }]);
        let solver = Arc::new(Mutex::new(HostSolver { workers, starts, factors: None, on_device, on_host }));
        let mut direct = Direct { plan, solver, is_cholesky: false, is_perturbed: false };
        direct.factorise(matrix).map(|()| direct)
    }
}

fn lock(solver: &Mutex<HostSolver>) -> MutexGuard<'_, HostSolver> {
    solver.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Direct {
    /// Factorises new values in the same pattern, by the same plan.
    pub fn refresh(&mut self, a: &DistributedCsr) -> Result<()> {
        let workers = lock(&self.solver).workers.clone();
        self.factorise(HostMatrix::gather(a, &workers)?)
    }

    fn factorise(&mut self, matrix: Option<HostMatrix>) -> Result<()> {
        let HostSolver { workers, factors, .. } = &mut *lock(&self.solver);
        *factors = None;
        let factorise =
            |(plan, matrix): (&mut Plan, HostMatrix)| plan.factorise(matrix.view(), most_bytes()).map_err(blame);
        *factors = workers.each(|| self.plan.as_mut().zip(matrix).map(factorise).transpose())?;
        self.is_cholesky =
            workers.ranks.reduce::<Or>(factors.as_ref().is_some_and(|factors| factors.name() == "Cholesky"))?;
        self.is_perturbed = workers.ranks.reduce::<Or>(factors.as_ref().is_some_and(Factors::is_perturbed))?;
        Ok(())
    }

    /// Adds `x = A⁻¹ b` to the script.
    pub fn solve<T: Real>(&mut self, b: &Buffer<T>, x: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        let (shared, vector) = (self.solver.clone(), &mut lock(&self.solver).on_device);
        script.launch(b.len(), convert(&mut *vector, b))?;
        script.call(move || lock(&shared).solve());
        Ok(script.launch(b.len(), convert(x, &*vector))?)
    }
}

impl HostSolver {
    fn solve(&mut self) -> oxsolve_kernels::Result<()> {
        let Self { workers: Workers { ranks, .. }, starts, factors, on_device, on_host } = self;
        let (own, share) = (0..on_device.len(), |rank: usize| starts[rank]..starts[rank + 1]);
        on_device.read(&mut on_host[own.clone()])?;
        if let Some(factors) = factors {
            (1..ranks.size())
                .try_for_each(|rank| ranks.receive(rank, bytemuck::cast_slice_mut(&mut on_host[share(rank)])))?;
            factors.solve(on_host);
            (1..ranks.size()).try_for_each(|rank| ranks.send(rank, bytemuck::cast_slice(&on_host[share(rank)])))?;
        } else {
            ranks.send(0, bytemuck::cast_slice(on_host))?;
            ranks.receive(0, bytemuck::cast_slice_mut(on_host))?;
        }
        on_device.write(&on_host[own])
    }
}

impl<T: Real> Preconditioner<T> for Direct {
    fn apply(&mut self, _: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.solve(r, z, script)
    }
}
