//! Ryutaro Himeno's benchmark: point Jacobi for a pressure equation in curvilinear coordinates, on a
//! 19-point stencil.
//!
//! ```
//! use oxsolve_solvers::himeno::{Himeno, Problem};
//! use oxsolve_solvers::{Choice, Queue, Stop};
//! use std::ops::ControlFlow;
//!
//! let queue = Queue::open(Choice::Auto, None)?;
//! let mut himeno = Himeno::<f32>::new(&queue, &Problem::new([32, 32, 64]))?;
//! let gosa = himeno.run(Stop::after(3), |_| ControlFlow::Continue(()))?.value;
//! assert!((gosa - 6.229796414519e-3).abs() < 1e-12);
//! # Ok::<(), oxsolve_solvers::Error>(())
//! ```

mod kernels;
mod problem;
mod solver;

pub use problem::{ARRAYS, Coefficients, Problem, SIZES};
pub use solver::Himeno;
