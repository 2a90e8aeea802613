//! Running the program and the yardsticks.

use crate::Result;
use oxsolve_kernels::Queue;
use serde_json::Value;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

/// Every figure is the median of this many runs.
const RUNS: usize = 5;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of each figure that `run` returns, after one run to warm up. A run that measures both
/// sides exposes them to the same drift in the machine's speed.
pub fn medians<const N: usize>(mut run: impl FnMut() -> Result<[f64; N]>) -> Result<[f64; N]> {
    run()?;
    let runs = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|figure| median(runs.iter().map(|run| run[figure]).collect())))
}

/// On the host, from a launch to the end of the wait for it.
pub fn launch_seconds(queue: &Queue, mut launch: impl FnMut() -> oxsolve_kernels::Result<()>) -> Result<f64> {
    let [seconds] = medians(|| {
        let start = Instant::now();
        launch().and_then(|()| queue.wait())?;
        Ok([start.elapsed().as_secs_f64()])
    })?;
    Ok(seconds)
}

/// `base` for each of `ranks`, a power of two, by doubling one axis after another.
pub fn grown<const D: usize>(mut base: [usize; D], ranks: usize) -> [usize; D] {
    (0..ranks.ilog2() as usize).for_each(|doubling| base[doubling % D] *= 2);
    base
}

/// A job file, which the program runs as it would a user's.
pub struct Job(String);

pub struct Run {
    pub summary: Value,
    /// From starting the process until it has exited.
    pub wall_seconds: f64,
    /// Of the process, or of the largest one that it started.
    pub peak_bytes: f64,
}

impl Job {
    /// What `oxsolve new` prints.
    pub fn starter(app: &str) -> Result<Self> {
        output(Command::new(program()).args(["new", app])).map(Self)
    }

    pub fn of(text: String) -> Self {
        Self(text)
    }

    pub fn plate() -> Self {
        Self("app = 'laplace'\n[laplace]\nsize = [1000, 1000]\nmethod = 'jacobi'\ntolerance = 0.01\nsweeps_per_pass = 1\n".to_owned())
    }

    pub fn steady_plate(side: usize) -> Self {
        Self(format!("app = 'laplace'\n[laplace]\nsize = [{side}, {side}]\nmethod = 'multigrid'\ntolerance = 1e-10\n"))
    }

    pub fn sweeps(side: usize, sweeps: usize) -> Self {
        Self::grid([side; 2], sweeps)
    }

    pub fn grid<const D: usize>(shape: [usize; D], sweeps: usize) -> Self {
        let stop = format!("tolerance = 0\nmax_iterations = {sweeps}");
        Self(format!("app = 'laplace'\n[laplace]\nsize = {shape:?}\nmethod = 'jacobi'\nsweeps_per_pass = 1\n{stop}\n"))
    }

    /// The same Laplace job, with the default number of sweeps a pass.
    pub fn in_passes(&self) -> Self {
        Self(self.0.replace("sweeps_per_pass = 1\n", ""))
    }

    pub fn himeno(size: &str, iterations: usize) -> Self {
        Self(format!("app = 'himeno'\n[himeno]\nsize = '{size}'\niterations = {iterations}\n"))
    }

    pub fn himeno_of(size: [usize; 3], iterations: usize) -> Self {
        Self(format!("app = 'himeno'\n[himeno]\nsize = {size:?}\niterations = {iterations}\n"))
    }

    pub fn pipeline(chunk: &str, mode: &str) -> Self {
        Self(format!("app = 'pipeline'\n[pipeline]\nlength = 1e8\nchunk = {chunk}\nmode = '{mode}'\n"))
    }

    pub fn poisson(side: usize) -> Self {
        Self(format!("app = 'cg'\n[cg]\nmatrix = {{ poisson = {:?} }}\n", [side; 3]))
    }

    pub fn matrix(file: &Path) -> Self {
        Self(format!("app = 'cg'\n[cg]\nmatrix = {}\n", Value::from(file.to_string_lossy())))
    }

    /// The benchmark that LAMMPS ships, with a cube of so many `cells`.
    pub fn melt(cells: usize, steps: usize, precision: &str) -> Self {
        Self(format!("precision = '{precision}'\n{}", Self::melt_of([cells; 3], steps).0))
    }

    pub fn melt_of(cells: [usize; 3], steps: usize) -> Self {
        Self::crystal(cells, steps).with("cutoff = 2.5\nrebuild = 20")
    }

    pub fn cluster(cells: usize, steps: usize) -> Self {
        Self::crystal([cells; 3], steps).with("cutoff = 'none'")
    }

    fn crystal(cells: [usize; 3], steps: usize) -> Self {
        let atoms =
            format!("lattice = {{ cells = {cells:?}, density = 0.8442 }}\nvelocities = {{ temperature = 1.44 }}");
        Self(format!("app = 'md'\n[md]\n{atoms}\ndt = 0.005\nsteps = {steps}\n"))
    }

    pub fn with_outputs(self) -> Self {
        self.with("[output]\nfile = 'field.npy'\nimage = 'field.png'")
    }

    pub fn with(self, lines: &str) -> Self {
        Self(format!("{}{lines}\n", self.0))
    }

    pub fn run(&self, backend: &str) -> Result<Run> {
        self.run_by(Command::new(program()), &["--backend", backend])
    }

    /// On the GPU with no kernel cached: neither by oxsolve, nor by the driver for NVRTC.
    pub fn run_cold(&self) -> Result<Run> {
        let (caches, mut command) = (TempDir::new()?, Command::new(program()));
        command.env("OXSOLVE_CACHE", caches.path().join("ours")).env("CUDA_CACHE_PATH", caches.path().join("driver"));
        self.run_by(command, &["--backend", "cuda"])
    }

    /// The seconds that the GPU spends in each of some kernels during the solve, with `OXSOLVE_TWINS` set to `twins`.
    pub fn kernel_seconds<const N: usize>(&self, kernels: [&str; N], twins: &str) -> Result<[f64; N]> {
        let folder = TempDir::new()?;
        let job = folder.path().join("job.toml");
        std::fs::write(&job, &self.0)?;
        let mut command = Command::new(program());
        command.arg("run").arg(job).args(["--backend", "cuda", "--profile"]).env("OXSOLVE_TWINS", twins);
        let ran = command.output()?;
        let profile = String::from_utf8(ran.stderr)?;
        let solve = profile.split_once("region solve").filter(|_| ran.status.success());
        let (_, solve) = solve.ok_or(format!("this job failed: {profile}\n{}", self.0))?;
        let mut seconds = [0.0; N];
        for row in solve.lines().take_while(|row| !row.starts_with("region")) {
            if let ["kernel", name, _calls, _host, device, ..] = row.split_whitespace().collect::<Vec<_>>()[..]
                && let Some(at) = kernels.iter().position(|&kernel| kernel == name)
            {
                seconds[at] += device.parse::<f64>()? / 1e3;
            }
        }
        Ok(seconds)
    }

    /// On the CPU, with `mpirun`'s own binding for ranks of one thread.
    pub fn run_on(&self, ranks: usize, threads: usize) -> Result<Run> {
        let mut launcher = oxsolve_testkit::mpirun(ranks, program());
        if threads == 1 {
            launcher.env_remove("OMPI_MCA_hwloc_base_binding_policy");
        }
        self.run_by(launcher, &["--backend", "cpu", "--threads", &threads.to_string()])
    }

    /// The most messages that any of so many ranks sends, those of MPI's own collectives included.
    pub fn most_messages(&self, ranks: usize) -> Result<f64> {
        let (folder, mut launcher) = (TempDir::new()?, oxsolve_testkit::mpirun(ranks, program()));
        launcher
            .env("OMPI_MCA_pml", "ob1,monitoring")
            .env("OMPI_MCA_pml_monitoring_enable", "1")
            .env("OMPI_MCA_pml_monitoring_enable_output", "3");
        launcher
            .env("OMPI_MCA_pml_monitoring_filename", folder.path().join("rank"))
            .env("OMPI_MCA_mpi_yield_when_idle", "1");
        let job = tempfile::NamedTempFile::with_suffix(".toml")?;
        std::fs::write(&job, &self.0)?;
        let ran = launcher.arg("run").arg(job.path()).args(["--backend", "cpu", "--threads", "1"]).output()?;
        // A few iterations need not converge.
        if !matches!(ran.status.code(), Some(0 | 3)) {
            return Err(format!("this job failed: {}\n{}", String::from_utf8_lossy(&ran.stderr), self.0).into());
        }
        let sent = |file: std::io::Result<std::fs::DirEntry>| -> Result<u64> {
            // A line for each receiver has the sender, the receiver, the bytes and the messages.
            let text = std::fs::read_to_string(file?.path())?;
            let counts =
                text.lines().filter(|line| line.starts_with("E\t")).filter_map(|line| line.split_whitespace().nth(5));
            Ok(counts.map(str::parse::<u64>).sum::<std::result::Result<_, _>>()?)
        };
        let counts = std::fs::read_dir(folder.path())?.map(sent).collect::<Result<Vec<_>>>()?;
        Ok(counts.into_iter().max().ok_or("no counts were written; they need Open MPI's monitoring")? as f64)
    }

    #[allow(clippy::zombie_processes, reason = "`wait4` reaps the child")]
    fn run_by(&self, mut command: Command, options: &[&str]) -> Result<Run> {
        let folder = TempDir::new()?;
        let job = folder.path().join("job.toml");
        std::fs::write(&job, &self.0)?;
        command.arg("run").arg(job).arg("--json").args(options).stdout(Stdio::piped()).stderr(Stdio::null());

        // A child inherits this process's peak memory, so that is reset to what it holds now.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let start = Instant::now();
        let mut child = command.spawn()?;
        let mut summary = String::new();
        child.stdout.take().ok_or("no pipe")?.read_to_string(&mut summary)?;
        // SAFETY: both results are plain integers, for which zero is a value.
        let (status, usage) = unsafe {
            let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
            libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
            (status, usage)
        };
        let wall_seconds = start.elapsed().as_secs_f64();
        if status != 0 {
            return Err(format!("this job failed with {options:?}: {summary}\n{}", self.0).into());
        }
        Ok(Run { summary: serde_json::from_str(&summary)?, wall_seconds, peak_bytes: 1024.0 * usage.ru_maxrss as f64 })
    }
}

fn program() -> OsString {
    std::env::var_os("OXSOLVE_BIN").unwrap_or(OsString::from(env!("CARGO_BIN_EXE_oxsolve")))
}

impl Run {
    /// A number of the summary, by its JSON pointer.
    pub fn number(&self, pointer: &str) -> Result<f64> {
        Ok(self.summary.pointer(pointer).and_then(Value::as_f64).ok_or(format!("the summary has no {pointer}"))?)
    }

    pub fn solve_seconds(&self) -> Result<f64> {
        self.number("/seconds/solve")
    }
}

/// A compiled program of `benches/yardsticks`.
pub struct Yardstick(TempDir);

impl Yardstick {
    pub fn build(compiler: &str, source: &str, flags: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut command = Command::new(compiler);
        command.arg(Path::new("benches/yardsticks").join(source)).args(flags.split_whitespace());
        output(command.arg("-o").arg(folder.path().join("yardstick")))?;
        Ok(Self(folder))
    }

    pub fn for_gpu(source: &str) -> Result<Self> {
        Self::build("nvcc", source, "-O3 -std=c++20 -arch=native")
    }

    pub fn run(&self, arguments: &str) -> Result<Printed> {
        let mut command = Command::new(self.0.path().join("yardstick"));
        output(command.args(arguments.split_whitespace()).env("OMP_PROC_BIND", "spread")).map(Printed)
    }

    /// With `mpirun`'s own binding.
    pub fn run_on(&self, ranks: usize, arguments: &str) -> Result<Printed> {
        self.run_within(ranks, arguments, 1e6)
    }

    /// The same, which fails after so many `seconds`.
    pub fn run_within(&self, ranks: usize, arguments: &str, seconds: f64) -> Result<Printed> {
        let mut launcher = oxsolve_testkit::mpirun(ranks, "timeout");
        launcher.env_remove("OMPI_MCA_hwloc_base_binding_policy").env("OMP_NUM_THREADS", "1");
        launcher.args(["--signal=KILL", &seconds.to_string()]).arg(self.0.path().join("yardstick"));
        output(launcher.args(arguments.split_whitespace())).map(Printed)
    }
}

pub struct Printed(pub String);

impl Printed {
    /// The number before `unit`, on the first line that starts with `line`.
    pub fn number(&self, line: &str, unit: &str) -> Result<f64> {
        let before = self.0.lines().find(|each| each.starts_with(line)).and_then(|each| each.split_once(unit));
        let word = before.and_then(|(before, _)| before.split([' ', '(']).rfind(|word| !word.is_empty()));
        Ok(word.ok_or(format!("the yardstick printed no {unit} for {line}:\n{}", self.0))?.parse()?)
    }

    /// The number between `label` and the next comma.
    pub fn number_after(&self, label: &str) -> Result<f64> {
        let word = self.0.split_once(label).and_then(|(_, rest)| rest.split(',').next());
        Ok(word.ok_or(format!("the yardstick printed no {label}:\n{}", self.0))?.parse()?)
    }

    pub fn last_number(&self) -> Result<f64> {
        Ok(self.0.split_whitespace().last().unwrap_or_default().parse()?)
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// A wrong answer fails the benchmark, however fast it came.
pub fn agree(what: &str, ours: f64, expected: f64, tolerance: f64) -> Result<()> {
    if (ours - expected).abs() <= tolerance { Ok(()) } else { Err(format!("{what} is {ours}, not {expected}").into()) }
}
