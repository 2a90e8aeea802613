//! Heat conduction and electrostatics, `c ∂T/∂t − ∇·(k ∇T) = f`, on a box of cells.
//!
//! [`Multigrid`] finds the steady state in a few cycles. [`Transient`] follows the temperature in time. [`Jacobi`] is the
//! classic iteration.
//!
//! ```
//! use oxsolve_solvers::laplace::{Edge, Jacobi, Problem};
//! use oxsolve_solvers::{Choice, Queue, Stop};
//! use std::ops::ControlFlow;
//!
//! // A bar held at 0 on the left and 50 on the right.
//! let mut problem = Problem::new([2, 4]);
//! problem.edges = [[Edge::Insulated, Edge::Insulated], [Edge::fixed(0.0), Edge::fixed(50.0)]];
//!
//! let queue = Queue::open(Choice::Auto, None)?;
//! let mut jacobi = Jacobi::<f64, 2>::new(&queue, &problem)?;
//! jacobi.run(Stop::at_tolerance(1e-12, 10_000), |_| ControlFlow::Continue(()))?;
//! let temperature = jacobi.temperature().to_array()?;
//! assert!((temperature[[0, 2]] - 30.0).abs() < 1e-9);
//! # Ok::<(), oxsolve_solvers::Error>(())
//! ```

mod balance;
mod curve;
mod edge;
mod equations;
mod islands;
mod jacobi;
mod kernels;
mod links;
mod material;
mod mesh;
mod multigrid;
mod problem;
mod region;
mod rehearsal;
mod scene;
mod scheme;
mod summary;
mod transient;

pub use curve::Curve;
pub use edge::{Edge, EdgeValue, Exchange};
pub use jacobi::Jacobi;
pub use material::{Conductivity, Contact};
pub use mesh::Grading;
pub use multigrid::{Failure, Multigrid, State, StateField};
pub use problem::{MAX_PROBES, Problem};
pub use region::{Fill, MAX_REGIONS, Region, Shape};
pub use summary::{Summary, Temperatures};
pub use transient::{Energy, Moment, Timing, Transient};
