//! Starting real ranks.

use std::ffi::OsStr;
use std::process::Command;

/// The launcher that `OXSOLVE_MPIRUN` names, or else `mpirun`, set to start more ranks than there are cores, as
/// root too. It ends a job that hangs.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(std::env::var_os("OXSOLVE_MPIRUN").unwrap_or("mpirun".into()));
    command.args(["-n", &ranks.to_string()]).arg(program).stdin(std::process::Stdio::null()).envs([
        ("MPIEXEC_TIMEOUT", "300"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        // Tests run side by side, and would all be bound to the first cores.
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        // Open MPI then probes for no networks.
        ("OMPI_MCA_pml", "ob1"),
    ]);
    command
}
