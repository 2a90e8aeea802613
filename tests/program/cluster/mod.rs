//! Real MPI ranks, HDF5 files and checkpoints.
//!
//! `OXSOLVE_MPIRUN` names another launcher than `mpirun`, and `OXSOLVE_PYTHON` a Python with h5py.

mod bench;
mod cg;
mod checkpoints;
mod failures;
mod hdf5;
mod heat;
mod inputs;
mod md;
mod multigrid;
mod passes;
mod ranks;
mod restarts;
mod shared_files;
mod signals;

use std::process::Command;

use crate::harness::{Folder, Outcome, binary};

impl Folder {
    /// The program with `arguments`, on so many ranks.
    fn launcher(&self, ranks: usize, arguments: &[&str]) -> Command {
        let mut command = oxsolve_testkit::mpirun(ranks, binary());
        command.current_dir(self.path("")).args(arguments);
        command
    }

    /// Runs `job.toml` on the CPU for its JSON. An option that does not start with a dash gets a `--set`.
    fn job_on(&self, ranks: usize, options: &[&str]) -> Command {
        let mut command = self.launcher(ranks, &["run", "job.toml", "--json", "--set", "run.backend=cpu"]);
        for option in options {
            command.args((!option.starts_with('-')).then_some("--set")).arg(option);
        }
        command
    }

    fn mpirun(&self, ranks: usize, options: &[&str]) -> Outcome {
        Outcome::of(&mut self.job_on(ranks, options))
    }

    /// Runs a script that has `h5py` and `np`, and returns what it prints.
    #[track_caller]
    fn python(&self, script: &str) -> String {
        let mut command = Command::new(std::env::var_os("OXSOLVE_PYTHON").unwrap_or("python3".into()));
        command.current_dir(self.path("")).arg("-c").arg(format!("import h5py, numpy as np\n{script}"));
        Outcome::of(&mut command).exits(0).stdout.clone()
    }
}

impl Outcome {
    /// Asserts exit `exit`, and one error among the launcher's own remarks, with every one of `phrases`.
    #[track_caller]
    fn has_one_error(&self, exit: i32, phrases: &[&str]) -> &Self {
        let errors: Vec<_> = self.exits(exit).stderr.lines().filter(|line| line.starts_with("error:")).collect();
        assert_eq!(errors.len(), 1, "{}", self.stderr);
        crate::harness::assert_has(errors[0], phrases);
        assert!(exit != 2 || self.stdout.is_empty(), "{}", self.stdout);
        self
    }
}
