//! Keys, stages, outputs and endings.

use super::{DRIFTING, MIXTURE, THERMO};
use crate::harness::{Folder, assert_close, assert_has, backends};
use oxsolve_testkit::public_data;
use serde_json::json;

/// So weak that it changes little, but for ending the watch on the energy.
const BATH: &str = "md.thermostat={kind='langevin',temperature=1,damping=1e6}";

fn column(table: &[Vec<f64>], at: usize) -> Vec<f64> {
    table.iter().map(|row| row[at]).collect()
}

#[test]
fn argon_meets_lammps_in_real_units() {
    let Some(data) = public_data("md/lammps") else { return };
    let pairs = "pairs = [{ types = [1, 1], epsilon = 0.2381, sigma = 3.405, cutoff = 8.5 }]";
    let folder = Folder::with_job(format!("app = 'md'\n[md]\nunits = 'real'\nsteps = 100\ndt = 5\nskin = 1\n{pairs}"));
    folder.write("expected.csv", std::fs::read(data.join("argon-real.thermo.csv")).unwrap());
    let input = format!("md.input={}", data.join("argon-real.data").display());
    for (backend, (precision, tolerance)) in
        backends().iter().flat_map(|it| [(it, ("f64", 1e-10)), (it, ("mixed", 1e-4))])
    {
        let summary = folder.on(backend, &[&input, &format!("precision={precision}")]).exits(0).json();
        for (at, row) in folder.table("expected.csv", "step,temp,pe,ke,etotal,press").iter().enumerate() {
            let found = THERMO.split(',').map(|name| &summary["result"]["thermo"][at][name]);
            found.zip(row).for_each(|(found, &expected)| assert_close(found, expected, tolerance));
        }
    }
}

#[test]
fn a_run_writes_each_file_at_its_own_steps() {
    let folder = Folder::with_job(MIXTURE);
    let summary = folder.run(&["output.image=plot.png"]).exits(0).json();
    let (result, thermo) = (&summary["result"], folder.table("thermo.csv", THERMO));
    assert_eq!(column(&thermo, 0), [0.0, 10.0, 20.0, 30.0, 40.0, 45.0]);
    assert!(thermo.iter().enumerate().all(|(at, row)| result["thermo"][at]["press"] == row[5]));
    assert_close(&result["averages"]["temp"]["mean"], column(&thermo, 1)[1..5].iter().sum::<f64>() / 4.0, 1e-15);
    assert_eq!(folder.text("run.extxyz").lines().count(), 3 * 258);
    assert!(folder.read("plot.png").starts_with(b"\x89PNG"));

    let msd = folder.table("msd.csv", "step,time,msd,msd_1,msd_2");
    assert_eq!(column(&msd, 0), [0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
    // The first step is nearly free flight, so its displacements give the kinetic energy.
    assert_close(&result["thermo"][0]["ke"], (0.75 * msd[1][3] + 0.5 * msd[1][4]) / 2.0 / 0.005_f64.powi(2), 5e-3);

    // The crystal has not yet melted, so each atom has twelve neighbours within 1.4.
    let rdf = folder.table("rdf.csv", "r,g_1_1,g_1_2,g_2_2");
    let shell = |row: &Vec<f64>| 4.0 / 3.0 * std::f64::consts::PI * ((row[0] + 0.05).powi(3) - (row[0] - 0.05).powi(3));
    let pairs = |row: &Vec<f64>| 192.0 * 191.0 * row[1] + 2.0 * 192.0 * 64.0 * row[2] + 64.0 * 63.0 * row[3];
    let neighbours: f64 = rdf[..14].iter().map(|row| pairs(row) * shell(row) / 256.0 / 256.0).sum();
    assert!((11.8..12.8).contains(&neighbours), "{neighbours}");
}

#[test]
fn the_final_state_goes_on_where_it_ended() {
    let folder = Folder::with_job(MIXTURE);
    let pairs = MIXTURE.lines().find(|line| line.starts_with("pairs")).unwrap();
    for file in ["end.data", "end.extxyz"] {
        folder.write("job.toml", MIXTURE);
        let ended = folder.run(&[&format!("output.file={file}")]).exits(0).json();
        folder.write("job.toml", format!("app = 'md'\n[md]\ninput = '{file}'\ncutoff = 2.5\nsteps = 0\n{pairs}"));
        let again = folder.run(&[]).exits(0).json();
        for name in ["temp", "pe", "press"] {
            assert_close(
                &again["result"]["thermo"][0][name],
                ended["result"]["thermo"][5][name].as_f64().unwrap(),
                1e-13,
            );
        }
    }
}

#[test]
fn stages_override_and_inherit() {
    let stages = "thermostat = { kind = 'langevin', temperature = [2, 0.2], damping = 0.01 }
        [[md.stage]]\nsteps = 100\nrdf = 'none'
        [[md.stage]]\nsteps = 30\ndt = 0.002\nthermostat = 'none'\nthermo_every = 1\ntrajectory = { every = 15 }
        msd = { file = 'late.csv', every = 10 }";
    let folder = Folder::with_job(format!("{MIXTURE}truncation = 'force-shift'\n{stages}"));
    let summary = folder.run(&[]).exits(0).json();
    let (thermo, stages) = (folder.table("thermo.csv", THERMO), &summary["result"]["stages"]);
    assert_eq!((&summary["iterations"], thermo.len(), &stages[1]["from"]), (&130.into(), 41, &100.into()));
    assert!((thermo[5][1] - 1.1).abs() < 0.25 && (thermo[10][1] - 0.2).abs() < 0.1, "{thermo:?}");
    assert_close(&stages[1]["averages"]["etotal"]["mean"], thermo[10][4], 1e-4);
    assert!(stages[1]["averages"]["pe"]["error"].as_f64().unwrap() > 0.0);
    assert_eq!(folder.text("run.extxyz").lines().count(), (6 + 2) * 258);
    let late = folder.table("late.csv", "step,time,msd,msd_1,msd_2");
    assert_eq!(column(&late, 0), [100.0, 110.0, 120.0, 130.0]);
    assert!((late[3][1] - 0.06).abs() < 1e-15 && late[3][2] < 3.0 * 0.3 * 0.06 * 0.06, "{late:?}");
}

#[test]
fn the_shipped_quench_runs() {
    let job = include_str!("../../../configs/kob-andersen.toml");
    let shorter =
        ["5000", "10000", "20000", "32768"].iter().fold(job.to_owned(), |job, steps| job.replace(steps, "200"));
    let summary = Folder::with_job(shorter).run(&[]).exits(0).json();
    assert_eq!((&summary["iterations"], &summary["result"]["atoms"]), (&800.into(), &1372.into()));
}

#[test]
fn a_blow_up_exits_1_and_keeps_what_was_written() {
    for backend in backends() {
        let folder = Folder::with_job(MIXTURE);
        let outcome = folder.on(backend, &["md.dt=0.035", BATH, "md.thermo_every=1", "md.trajectory.every=1"]);
        assert_has(&outcome.exits(1).stderr, &["blew up at step", "atom"]);
        let (summary, rows) = (outcome.json(), folder.table("thermo.csv", THERMO).len());
        assert_eq!((&summary["status"], &summary["iterations"]), (&"failed".into(), &rows.into()));
        assert_eq!(folder.text("run.extxyz").lines().count(), rows * 258);
        assert!(rows > 1 && !folder.path("end.data").exists());
    }
}

#[test]
fn a_wild_last_step_is_a_blow_up_too() {
    let folder = Folder::with_job(MIXTURE);
    let step = folder.run(&["md.dt=0.035", BATH, "md.thermo_every=1"]).exits(1).json()["iterations"].clone();
    folder.run(&["md.dt=0.035", BATH, &format!("md.steps={step}")]).exits(1);
    let before =
        folder.run(&["md.dt=0.035", BATH, &format!("md.steps={}", step.as_u64().unwrap() - 1)]).exits(0).json();
    assert!(before["result"]["thermo"][1]["temp"].as_f64().unwrap() < 1e3);
}

#[test]
fn unsafe_lists_are_reported() {
    let outcome = Folder::with_job(MIXTURE).run(&["md.rebuild=20"]);
    assert_has(&outcome.exits(0).stderr, &["warning: 2 of 3 neighbour lists were unsafe"]);
    assert_eq!(outcome.json()["result"]["unsafe_builds"], 2);
    let warned: Vec<_> = outcome.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect();
    assert_eq!(outcome.json()["warnings"], json!(warned));
    assert_eq!(Folder::with_job(MIXTURE).run(&[]).exits(0).json()["warnings"], json!([]));
}

#[test]
fn a_run_without_a_thermostat_reports_its_drift() {
    let folder = Folder::with_job(MIXTURE);
    let result = &folder.run(&["md.truncation=shift"]).exits(0).json()["result"];
    let energy = |row: usize| result["thermo"][row]["etotal"].as_f64().unwrap();
    assert_close(&result["energy_drift"], energy(5) - energy(0), 1e-9);
    assert_close(&folder.run(&[]).exits(0).json()["result"]["energy_drift"], energy(5) - energy(0), 1e-9);
    assert_eq!(folder.run(&[BATH]).exits(0).json()["result"].get("energy_drift"), None);

    let stages = "md.stage=[{},{thermostat={kind='langevin',temperature=1,damping=1}}]";
    let stages = &folder.run(&[stages]).exits(0).json()["result"]["stages"];
    assert_close(&stages[0]["energy_drift"], energy(5) - energy(0), 1e-9);
    assert!(stages[1]["energy_drift"].is_null());
}

#[test]
fn a_job_that_continues_from_a_file_takes_its_truncation() {
    for (setting, file) in [("md.truncation=force-shift", "end.data"), ("md.tail_correction=true", "end.extxyz")] {
        let folder = Folder::with_job(MIXTURE);
        let first = folder.run(&[setting, &format!("output.file={file}")]).exits(0).json();
        let energy = first["result"]["thermo"][5]["pe"].as_f64().unwrap();
        folder.write("job.toml", format!("app = 'md'\n[md]\ninput = '{file}'\nsteps = 0"));
        let start = |settings: &[&str]| folder.run(settings).exits(0).json()["result"]["thermo"][0]["pe"].clone();
        assert_close(&start(&[]), energy, 1e-12);
        assert!((start(&["md.truncation=plain"]).as_f64().unwrap() - energy).abs() > 0.1);
    }
}

#[test]
fn a_drifting_run_exits_1_with_no_final_state() {
    for rows in ["md.thermo_every=10", "md.thermo_every=1e9"] {
        let folder = Folder::with_job(DRIFTING);
        let outcome = folder.run(&[rows, "output.file=end.data"]);
        assert_has(&outcome.exits(1).stderr, &["energy has drifted", "shorten the time step"]);
        assert!(outcome.json()["result"]["energy_drift"].as_f64().unwrap() > 0.1);
        assert!(outcome.json()["status"] == "failed" && !folder.path("end.data").exists());
    }
}

#[test]
fn bad_keys_are_refused() {
    let folder = Folder::with_job(MIXTURE);
    let cases: [(&str, &[&str]); 22] = [
        ("precision=f32", &["\"mixed\""]),
        ("md.input=a.data", &["md.lattice", "remove one"]),
        ("md.cutoff=3.2", &["md.cutoff", "half the box"]),
        ("md.lattice.fractions=[0.5,0.6]", &["fractions", "add up to 1"]),
        ("md.lattice.cells=100000", &["cells", "2^48"]),
        ("md.lattice.cells=2000", &["md.lattice", "more ranks"]),
        ("md.masses=[1]", &["md.masses", "2 types"]),
        ("md.pairs=[{types=[1,3]}]", &["types", "from 1 to 2"]),
        ("md.pairs=[{types=[1,1],epsilon=1,sigma=1}]", &["type 2 has no parameters"]),
        ("md.pairs=[{types=[1,1],epsilon=1}]", &["type 1 has no sigma"]),
        (
            "md.pairs=[{types=[1,1],epsilon=1,sigma=1},{types=[2,2],epsilon=1,sigma=2,cutoff=1.5}]",
            &["md.pairs", "inside"],
        ),
        ("md.pairs=[{types=[1,2]},{types=[2,1]}]", &["twice"]),
        ("md.pairs=[{types=[1,1],epsilom=2}]", &["did you mean `epsilon`"]),
        ("md.rebuild=0", &["\"exact\""]),
        ("md.thermostat={kind='nose-hoover',temperature=0,damping=1}", &["temperature", "Langevin"]),
        ("md.thermostat={kind='berendsen'}", &["\"langevin\""]),
        ("md.stage=[{step=5}]", &["did you mean `steps`"]),
        ("md.rdf.range=3.5", &["md.rdf.range", "half the box"]),
        ("md.msd.file=rdf.csv", &["would replace"]),
        ("md.trajectory.file=a.dcd", &[".h5md"]),
        ("output.file=a.npy", &[".extxyz"]),
        ("run.partition=[2,1]", &["list of 3"]),
    ];
    for (setting, phrases) in cases {
        folder.refuses(&[setting], phrases);
    }
    folder.refuses(&["md.truncation=shift", "md.tail_correction=true"], &["md.tail_correction", "plain"]);
    folder.refuses(&["md.cutoff=none", "md.forces=neighbor-list"], &["md.forces", "all pairs"]);
    Folder::with_job(MIXTURE.replace("dt = 0.005", "")).refuses(&[], &["md.dt", "missing"]);
    Folder::with_job(MIXTURE.replace("cutoff = 2.5", "")).refuses(&[], &["md.cutoff", "missing"]);
    Folder::with_job(MIXTURE.replace("masses = [1, 2]", "units = 'real'")).refuses(&[], &["md.masses", "g/mol"]);
}

#[test]
fn a_drift_of_a_tenth_of_the_kinetic_energy_gets_a_warning() {
    let folder = Folder::with_job(super::DRIFTING);
    assert_eq!(folder.run(&[]).exits(1).json()["warnings"].to_string(), "[]");
    let warnings = |settings: &[&str]| folder.run(settings).exits(0).json()["warnings"].to_string();
    let (steps, bath) = (800, "thermostat={kind='langevin',temperature=0.005,damping=1}");
    for setting in [format!("md.steps={steps}"), format!("md.stage=[{{steps={steps}}},{{steps=10,{bath}}}]")] {
        assert_has(&warnings(&[&setting]), &["has drifted by", &format!("step {steps}"), "md.dt"]);
    }
    assert_eq!(warnings(&["md.dt=0.001", "md.steps=100"]), "[]");
}

#[test]
fn without_twins_the_cpu_has_the_bits_of_the_portable_kernels() {
    let folder = Folder::with_job(MIXTURE);
    let run = |backend: &str, twins: &str| {
        let mut command = folder.command(&["run", "job.toml", "--json", "--fresh", "--backend", backend]);
        crate::harness::Outcome::of(command.env("OXSOLVE_TWINS", twins))
    };
    let thermo = |backend, twins| run(backend, twins).exits(0).json()["result"]["thermo"].clone();
    assert_eq!(thermo("cpu", "off"), thermo("serial", "on"));
    run("cpu", "no").is_refusal(&["OXSOLVE_TWINS", "`off`"]);
}
