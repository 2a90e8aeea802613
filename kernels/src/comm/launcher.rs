//! What `mpirun`, `srun` and their like tell a process about its siblings.

use crate::queue::variable;

/// The variables for the number of tasks and for this one's rank. Slurm comes last, since `mpirun` inside an
/// allocation starts its own daemons as a step.
const VARIABLES: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
];
/// Launchers that give only the rank.
const RANK_VARIABLES: [&str; 3] = ["PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE"];
/// From here up, a step's number stands for the batch script or an interactive shell.
const SPECIAL_STEPS: usize = 0xffff_fff0;

/// The launcher that started this process, as the environment describes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launcher {
    /// This task, counted from zero.
    pub rank: usize,
    /// How many tasks it started, if it says.
    pub tasks: Option<usize>,
    /// The variable that gave it away.
    pub variable: &'static str,
}

impl Launcher {
    /// `None` for a process that was started directly, as by a line of a batch script.
    pub fn detect() -> Option<Self> {
        Self::from_variables(|name| variable(name)?.parse().ok())
    }

    fn from_variables(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let counted = |(variable, rank): (&'static str, &str)| {
            Some(Self { tasks: Some(number(variable)?), rank: number(rank).unwrap_or(0), variable })
        };
        // A batch script sees the allocation's tasks too, but is only one process.
        let in_step =
            number("SLURM_STEP_ID").is_some_and(|step| step < SPECIAL_STEPS) || number("SLURM_PROCID") > Some(0);
        let slurm = in_step.then_some(("SLURM_NTASKS", "SLURM_PROCID"));
        let uncounted = |variable| Some(Self { rank: number(variable)?, tasks: None, variable });
        VARIABLES.into_iter().chain(slurm).find_map(counted).or_else(|| RANK_VARIABLES.into_iter().find_map(uncounted))
    }

    /// Whether this process is known to have siblings.
    pub(super) fn started_several(&self) -> bool {
        self.rank > 0 || self.tasks > Some(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_script_is_one_process_and_its_steps_are_not() {
        let seen = |variables: &[(&str, usize)]| {
            let number = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
            Launcher::from_variables(number).map(|launcher| (launcher.rank, launcher.tasks))
        };
        let script = [("SLURM_NTASKS", 8), ("SLURM_PROCID", 0)];
        assert_eq!(seen(&script), None);
        assert_eq!(seen(&[script[0], script[1], ("SLURM_STEP_ID", 0xffff_fffa)]), None);
        assert_eq!(seen(&[script[0], script[1], ("SLURM_STEP_ID", 0)]), Some((0, Some(8))));
        assert_eq!(seen(&[script[0], ("SLURM_PROCID", 2), ("SLURM_STEP_NUM_TASKS", 4)]), Some((2, Some(4))));
        let mpirun = [("SLURM_STEP_NUM_TASKS", 2), ("OMPI_COMM_WORLD_SIZE", 64), ("OMPI_COMM_WORLD_RANK", 40)];
        assert_eq!(seen(&mpirun), Some((40, Some(64))));
        assert_eq!(seen(&[("PALS_RANKID", 3)]), Some((3, None)));
    }
}
