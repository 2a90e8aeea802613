//! Molecular dynamics on real ranks, and through kills.

use std::time::Duration;

use crate::harness::{Folder, Outcome, assert_close, assert_has, backends};
use crate::md::{DRIFTING, MIXTURE, THERMO, chains, every_form_holds, read_with_python};
use crate::running::{Running, send};

const STAGES: &str = "[[md.stage]]\nsteps = 20\nthermostat = { kind = 'langevin', temperature = [2, 1], damping = 1 }
[[md.stage]]\nthermostat = { kind = 'nose-hoover', temperature = 1, damping = 0.5 }\n";
const FILES: [&str; 4] = ["end.data", "thermo.csv", "rdf.csv", "msd.csv"];

fn staged() -> Folder {
    Folder::with_job(format!("{MIXTURE}{STAGES}"))
}

#[test]
fn ranks_agree_with_one_process() {
    let folder = staged();
    let (alone, rdf) = (folder.run(&[]).exits(0).json(), folder.read("rdf.csv"));
    for (ranks, backend) in (2..=4).zip(backends().iter().rev().cycle()) {
        let shared = folder.mpirun(ranks, &[&format!("--backend={backend}")]).exits(0).json();
        for name in ["temp", "pe", "press"] {
            assert_close(
                &shared["result"]["thermo"][7][name],
                alone["result"]["thermo"][7][name].as_f64().unwrap(),
                1e-11,
            );
        }
        assert!(folder.read("rdf.csv") == rdf);
    }
    every_form_holds(6, |folder, settings| folder.mpirun(4, settings));
    folder.mpirun(3, &["md.dt=0.035", "md.stage=[]"]).has_one_error(1, &["blew up at step"]);
}

#[test]
fn minimisation_and_a_changing_box_resume_bit_for_bit() {
    let job = |[search, squeeze]: [u64; 2]| {
        let msd = if squeeze > 0 { "msd.csv" } else { "none" };
        let stages = format!(
            "[[md.stage]]\nminimize = {{ force_tolerance = 0.3, pressure = -1 }}\nsteps = {search}
            [[md.stage]]\nsteps = {squeeze}\nbarostat = {{ kind = 'aniso', pressure = 4, damping = 0.5 }}
            thermostat = {{ kind = 'nose-hoover', temperature = 1, damping = 0.5 }}\nmsd = '{msd}'\nrdf = {{ file = 'rdf.csv', every = 7 }}
            [output]\nfile = 'end.data'\nhistory = 'thermo.csv'\n[checkpoint]\nfile = 'c.h5'"
        );
        chains(&stages)
    };
    for ranks in [1, 3] {
        let (whole, pieces) = (job([900, 200]), job([20, 0]));
        let expected = whole.mpirun(ranks, &[]).exits(0).json();
        assert_eq!(expected["result"]["stages"][0]["converged"], true);
        pieces.mpirun(ranks, &[]).exits(3);
        for steps in [[900, 0], [900, 113], [900, 200]] {
            pieces.write("job.toml", job(steps).text("job.toml"));
            assert!(pieces.mpirun(ranks, &["--resume"]).exits(0).json()["resumed_from"].as_u64() >= Some(20));
        }
        FILES.iter().for_each(|name| assert!(pieces.read(name) == whole.read(name), "{name}"));
    }
}

/// Kills a run so many times, lets it end, and compares all that it wrote with an unbroken run's.
fn survives_kills(kills: usize, ranks: usize, trajectory: &str, backend: &str) {
    let (folder, unbroken, mut random) = (staged(), staged(), fastrand::Rng::with_seed(6));
    let (backend, file) = (format!("--backend={backend}"), format!("md.trajectory.file={trajectory}"));
    let job = |folder: &Folder, more: &[&str]| {
        let settings = [&backend, &file, "--threads=1", "md.trajectory.every=3", "md.thermo_every=2"];
        folder.job_on(ranks, &[&settings, more].concat())
    };
    let resuming = ["--resume", "checkpoint={file='c.h5',every=7}"];
    for kill in 0..kills {
        let saved_at = || std::fs::metadata(folder.path("c.h5")).and_then(|file| file.modified()).ok();
        let before = saved_at();
        let mut running = Running::start(&mut job(&folder, &[&resuming[..], &["md.steps=1e9"]].concat()));
        running.await_line("mixed by");
        // However busy the machine is, most runs get beyond the last one's checkpoint.
        while kill % 3 > 0 && saved_at() == before && !running.ranks().is_empty() {
            std::thread::sleep(Duration::from_millis(2));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        let all = running.ranks();
        all.iter().take(if kill % 2 == 0 { ranks } else { 1 }).for_each(|&rank| send(rank, libc::SIGKILL));
        assert!(![0, 1, 2, 75].contains(&running.finish().exit));
        assert!(folder.table("thermo.csv", THERMO).iter().all(|row| row.len() == 13));
        // The readers take seconds to start, so they get copies afterwards.
        let _ = std::fs::copy(folder.path(trajectory), folder.path(format!("killed-{kill}-{trajectory}")));
    }
    let reached: u64 = folder.python("print(h5py.File('c.h5').attrs['iterations'])").trim().parse().unwrap();
    assert!(reached > 2 * kills as u64, "{reached}");
    let steps = format!("md.steps={}", reached + 5);
    let resumed = Outcome::of(&mut job(&folder, &[&resuming[..], &[&steps]].concat())).exits(0).json();
    let expected = Outcome::of(&mut job(&unbroken, &[&steps])).exits(0).json();

    assert_eq!(resumed["resumed_from"], reached);
    for key in ["thermo", "averages", "stages", "list_builds"] {
        assert_eq!(resumed["result"][key], expected["result"][key], "{key}");
    }
    FILES.iter().for_each(|name| assert!(folder.read(name) == unbroken.read(name), "{name}"));
    if trajectory.ends_with("h5md") {
        let digest = "import zlib
h5py.File('run.h5md').visititems(lambda name, it: isinstance(it, h5py.Dataset) and print(name, zlib.crc32(it[...].tobytes())) or None)";
        assert_eq!(folder.python(digest), unbroken.python(digest));
    } else {
        assert!(folder.read(trajectory) == unbroken.read(trajectory));
    }
    let script = "import glob
def frames(name):
    if name.endswith('h5md'):
        return [frame.positions.copy() for frame in mda.coordinates.H5MD.H5MDReader(name)][-3:]
    return [frame.positions for frame in ase.io.read(name, '-3:')]
names = glob.glob('killed-*')
assert len(names) > KILLS / 2 and all(frame.shape == (256, 3) and frame.any() for name in names for frame in frames(name))";
    read_with_python(&folder, &format!("KILLS = {kills}\n{script}"));
}

#[test]
fn kills_of_one_rank_change_no_bit() {
    survives_kills(9, 1, "run.h5md", backends().last().unwrap());
}

#[test]
fn kills_of_three_ranks_change_no_bit() {
    survives_kills(9, 3, "run.extxyz", "cpu");
}

#[test]
#[ignore = "takes about five minutes"]
fn twenty_kills_on_every_backend_and_one_to_four_ranks() {
    let is_wanted = |backend: &&&str| std::env::var("OXSOLVE_BACKEND").ok().is_none_or(|name| name == **backend);
    let cases = backends()
        .iter()
        .filter(is_wanted)
        .flat_map(|backend| oxsolve_testkit::long_test_ranks().map(move |ranks| (ranks, backend)));
    for (ranks, backend) in cases {
        let trajectory = ["run.dump", "run.h5md", "run.extxyz"][ranks % 3];
        println!("{backend}, {ranks} ranks, {trajectory}");
        survives_kills(20, ranks, trajectory, backend);
    }
}

#[test]
fn a_study_is_extended_by_a_stage_but_not_rewritten() {
    let (folder, unbroken) = (staged(), staged());
    let resume =
        |more: &[&str]| folder.mpirun(1, &[&["--resume", "checkpoint.file=c.h5", "md.steps=20"], more].concat());
    resume(&[]).exits(0);
    let frames = folder.read("run.extxyz");
    resume(&["md.rdf.every=5"]).has_one_error(2, &["md.rdf", "other steps"]);
    resume(&["md.msd.file=new.csv"]).has_one_error(2, &["md.msd", "no origin"]);
    assert!(folder.read("run.extxyz") == frames);

    let more = "[[md.stage]]\ndt = 0.002\nmsd = { every = 5 }\ntrajectory = { every = 10 }";
    [&folder, &unbroken].iter().for_each(|folder| folder.write("job.toml", format!("{MIXTURE}{STAGES}{more}")));
    assert_eq!(resume(&[]).exits(0).json()["resumed_from"], 40);
    unbroken.run(&["md.steps=20"]).exits(0);
    FILES.iter().chain(&["run.extxyz"]).for_each(|name| assert!(folder.read(name) == unbroken.read(name), "{name}"));

    folder.write("other.extxyz", "precious");
    assert_eq!(resume(&["md.trajectory.file=other.extxyz"]).exits(0).json()["resumed_from"], 60);
    assert_eq!(folder.text("other.1.extxyz"), "precious");
}

#[test]
fn a_checkpoint_of_format_1_resumes_on_other_ranks() {
    let folder = Folder::with_job(format!("{MIXTURE}{STAGES}").replace("cells = 4", "cells = 2").replace("2.5", "1.5"));
    let small = ["md.trajectory=none", "md.rdf.range=1.5"];
    folder.write("c.h5", include_bytes!("../../fixtures/checkpoint-1-md.h5"));
    let resume = |more: &[&str]| folder.mpirun(2, &[&small[..], &["--resume", "checkpoint.file=c.h5"], more].concat());
    resume(&["md.dt=0.004"]).has_one_error(2, &["another problem", "dt"]);
    resume(&["md.rdf.bins=31"]).has_one_error(2, &["c.h5", "bins"]);
    let outcome = resume(&["md.trajectory={file='late.dump',every=10}"]);
    assert_has(&outcome.exits(0).stderr, &["md.trajectory.file is new"]);
    assert_eq!(outcome.json()["resumed_from"], 33);
    // These are from an unbroken run of the program that wrote the checkpoint.
    assert_close(&outcome.json()["result"]["thermo"][7]["pe"], -3.8695166539757215, 1e-11);
    assert_eq!(crc32fast::hash(&folder.read("rdf.csv")), 4_004_021_983);
}

#[test]
fn a_checkpoint_with_another_skin_and_no_starting_energy_resumes() {
    let folder = Folder::with_job(
        "app = 'md'\n[md]\nunits = 'real'\nlattice = { cells = 2, density = 0.0207 }\nmasses = [39.948]
        velocities.temperature = 94.4\npairs = [{ types = [1, 1], epsilon = 0.2381, sigma = 3.405 }]
        cutoff = 5.5\ndt = 5\nsteps = 80",
    );
    let expected = folder.run(&[]).exits(0).json();
    folder.write("c.h5", include_bytes!("../../fixtures/checkpoint-1-md-argon.h5"));
    let resumed = folder.mpirun(2, &["--resume", "checkpoint.file=c.h5"]).exits(0).json();
    assert_eq!(resumed["resumed_from"], 50);
    assert_close(&resumed["result"]["energy_drift"], expected["result"]["energy_drift"].as_f64().unwrap(), 1e-8);
}

#[test]
fn a_resumed_run_keeps_its_starting_energy_and_drops_the_momentum_of_its_bath() {
    let (bath, folder) = ("{steps=20,thermostat={kind='langevin',temperature=1,damping=1}}", Folder::with_job(MIXTURE));
    let stages = |more: &str| format!("md.stage=[{bath}{more}]");
    let expected = Folder::with_job(MIXTURE).mpirun(2, &[&stages(",{steps=30}")]).exits(0).json();
    let resumed = ["", ",{steps=13}", ",{steps=30}"]
        .map(|more| folder.mpirun(2, &["--resume", "checkpoint.file=c.h5", &stages(more)]).exits(0).json());
    for key in ["thermo", "energy_drift"] {
        assert!(resumed[2]["result"][key] == expected["result"][key] && !expected["result"][key].is_null(), "{key}");
    }
}

#[test]
fn ranks_stop_together_when_the_energy_drifts() {
    Folder::with_job(DRIFTING).mpirun(2, &[]).has_one_error(1, &["energy has drifted"]);
}

#[test]
fn an_hdf5_result_lists_the_warnings() {
    // Jacobi stops far from the steady state here, and says so.
    let folder = Folder::with_job(
        "app = 'laplace'\noutput.file = 't.h5'\n[laplace]\nsize = [40, 40]\nmethod = 'jacobi'\ntolerance = 1",
    );
    for (settings, is_quiet) in [(&[][..], false), (&["laplace.tolerance=1e-12", "laplace.size=[4,4]"], true)] {
        let warnings = folder.run(settings).exits(0).json()["warnings"].clone();
        let stored = folder.python("import json\nprint(json.dumps(list(h5py.File('t.h5').attrs['warnings'])))");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&stored).unwrap(), warnings);
        assert_eq!(warnings.as_array().unwrap().is_empty(), is_quiet);
    }
}
