//! Why a solver could not be set up or run.

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a solver could not be set up or run. Not converging is no error: see [`Outcome`](crate::Outcome).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Part of the problem's definition is wrong, or could not be read.
    #[error("`{setting}`: {problem}")]
    Problem {
        /// The problem's field, such as `size` or `source`, or an edge's name, such as `top`.
        setting: &'static str,
        /// What is wrong with it, and the cure.
        problem: String,
    },

    /// One of a problem's regions is wrong, or could not be read.
    #[error("`regions[{number}]`: {problem}")]
    Region {
        /// Counted from zero.
        number: usize,
        /// What is wrong with it, and the cure.
        problem: String,
    },

    /// One of a problem's probes is in the wrong place.
    #[error("`probes[{number}]`: {problem}")]
    Probe {
        /// Counted from zero.
        number: usize,
        /// What is wrong with it, and the cure.
        problem: String,
    },

    /// A file could not be read, or does not hold what it should.
    #[error("{}: {problem}", path.display())]
    File {
        /// As it was given.
        path: std::path::PathBuf,
        /// The line, what is wrong there, and the cure.
        problem: String,
    },

    /// A simulation's energy is no longer finite, or an atom has gone further in one step than makes sense.
    #[error(
        "the system blew up at step {step}: atom {atom} has the speed {speed:.3e}; \
         shorten the time step, or start with the atoms further apart"
    )]
    BlownUp {
        /// The first at which that was seen.
        step: u64,
        /// The id of the fastest.
        atom: u64,
        /// Its speed, or infinity if that or its force is not finite.
        speed: f64,
    },

    /// A simulation with no thermostat has gained or lost more energy than its atoms' motion holds.
    #[error(
        "the system blew up at step {step}: its energy has drifted by {drift:.3e} an atom, which is more than the \
         kinetic energy, {kinetic:.3e}; shorten the time step"
    )]
    Drifted {
        /// The first at which that was seen.
        step: u64,
        /// The change of the conserved energy, for each atom.
        drift: f64,
        /// The starting or the mean kinetic energy of an atom, whichever is larger.
        kinetic: f64,
    },

    /// A simulation has left the states that its forces are defined for, as when a bond breaks.
    #[error("the run stopped at step {step}: {problem}")]
    Broken {
        /// The first at which that was seen.
        step: u64,
        /// The atoms or the axis, the cause and the cure.
        problem: String,
    },

    /// The execution layer failed, for example for lack of memory.
    #[error(transparent)]
    Kernels(#[from] oxsolve_kernels::Error),
}

/// Returns an [`Error::Problem`] about a setting, with a formatted message.
macro_rules! refuse {
    ($setting:expr, $($message:tt)*) => {
        return Err($crate::Error::Problem { setting: $setting, problem: format!($($message)*) })
    };
}
pub(crate) use refuse;

/// Refuses a tolerance that no residual can meet.
pub(crate) fn check_tolerance(stop: oxsolve_kernels::Stop) -> Result<()> {
    let Some(tolerance) = stop.tolerance.filter(|tolerance| !(0.0..).contains(tolerance)) else { return Ok(()) };
    refuse!("tolerance", "no residual is at most {tolerance}; give a positive number")
}
