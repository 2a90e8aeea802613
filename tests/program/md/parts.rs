//! Metals, polymers, pressure, minimisation, walls, groups and flat systems, as jobs.

use crate::harness::{Folder, assert_close, assert_has};

/// Eight chains in a tilted box, with Morse pairs and angles. `more` are further keys of `[md]`.
pub fn chains(more: &str) -> Folder {
    let folder = Folder::with_job(format!(
        "app = 'md'\n[md]\ninput = 'chain.data'\nreplicate = 2\nvelocities = {{ temperature = 1 }}\ndt = 0.005\nsteps = 30
        pairs = [{{ types = [1, 1], kind = 'morse', d0 = 0.5, alpha = 5, r0 = 1.1, cutoff = 2 }}]\nspecial_bonds = [0, 0.5, 1]
        bonds = [{{ type = 1, kind = 'fene', k = 30, r0 = 1.5, epsilon = 1, sigma = 1 }}]
        angles = [{{ type = 1, kind = 'cosine', k = 1.5 }}]\n{more}"
    ));
    let angles: String = (1..=30).map(|first| format!("{first} 1 {first} {} {}\n", first + 1, first + 2)).collect();
    let data =
        include_str!("../../../configs/chain.data").replace("2.112 zlo zhi", "2.4 zlo zhi\n0.4 0.2 -0.3 xy xz yz");
    folder.write(
        "chain.data",
        data.replace("1 bond types", "1 bond types\n30 angles\n1 angle types") + "\nAngles\n\n" + &angles,
    );
    folder
}

/// An alloy under a made-up Finnis-Sinclair potential, whose elements are in the other order.
pub fn metal() -> Folder {
    let folder = Folder::with_job(
        "app = 'md'\n[md]\nlattice = { cells = 4, constant = 3.6, fractions = [0.3, 0.7] }\nspecies = ['Ni', 'Cu']\ndt = 0.002
        potential = { kind = 'eam', file = 'alloy.eam' }\nvelocities = { temperature = 900 }\nsteps = 10\n",
    );
    let table = |step: f64, value: &dyn Fn(f64) -> f64| {
        (0..500).map(|at| format!("{}\n", value(f64::from(at) * step))).collect::<String>()
    };
    let (fade, mut text) =
        (|r: f64| (1.0 - r / 4.9).max(0.0).powi(4), "made up\n\n\n2 Cu Ni\n500 0.02 500 0.01 4.9\n".to_owned());
    for (head, strength) in [("29 63.55", 1.0), ("28 58.69", 1.3)] {
        text += &format!("{head}\n{}", table(0.02, &|density| -2.0 * strength * (density + 0.1).sqrt()));
        text.extend([1.0, 0.6].map(|other| table(0.01, &|r| fade(r) * (strength + other))));
    }
    text.extend([20.0, 24.0, 18.0].map(|depth| table(0.01, &|r| depth * r * fade(r) * (2.7 - r))));
    folder.write("alloy.eam", text);
    folder
}

#[test]
fn the_example_jobs_run_as_they_are() {
    let melt = Folder::with_job(include_str!("../../../configs/polymer-melt.toml"));
    melt.write("chain.data", include_str!("../../../configs/chain.data"));
    // Kremer and Grest's bonds are 0.965 long, and such a melt has a pressure of about 5.
    let averages = &melt.run(&[]).exits(0).json()["result"]["averages"];
    [("temp", 1.0, 0.01), ("ebond", 20.8 * 31.0 / 32.0, 0.01), ("press", 5.0, 0.05)].into_iter().for_each(
        |(name, value, within)| {
            assert_close(&averages[name]["mean"], value, within);
        },
    );

    // Solid argon's lattice constant is measured as 5.345 Å at 40 K.
    let crystal = Folder::with_job(include_str!("../../../configs/crystal-npt.toml")).run(&[]).exits(0).json();
    assert_close(&crystal["result"]["averages"]["volume"]["mean"], (6.0 * 5.345_f64).powi(3), 0.02);

    let defect = Folder::with_job(include_str!("../../../configs/relaxed-defect.toml")).run(&[]).exits(0).json();
    let (stages, rows) = (&defect["result"]["stages"], defect["result"]["thermo"].as_array().unwrap());
    assert_eq!(
        (&defect["status"], &stages[0]["converged"], &stages[1]["from"]),
        (&"converged".into(), &true.into(), &stages[0]["to"])
    );
    let last = &rows[rows.len() - 1];
    assert!(
        last["step"] == defect["iterations"]
            && last["press"].as_f64().unwrap().abs() < 1e-7
            && last["step"].as_u64() < Some(1000)
    );
    assert!(rows.iter().any(|row| row["step"] == stages[0]["to"]));
}

#[test]
fn a_final_state_carries_its_forces_on() {
    let folder = chains("");
    let first = folder.run(&["output.file=end.data"]).exits(0).json();
    folder.write("job.toml", "app = 'md'\n[md]\ninput = 'end.data'\nsteps = 0\n");
    let second = folder.run(&[]).exits(0).json();
    for name in ["temp", "pe", "pxz", "ebond", "eangle"] {
        assert_close(&second["result"]["thermo"][0][name], first["result"]["thermo"][3][name].as_f64().unwrap(), 1e-11);
    }
}

#[test]
fn a_file_that_cannot_hold_its_potential_is_not_run_as_lennard_jones() {
    let folder = Folder::with_job("app = 'md'\n[md]\nlattice = { cells = 4, density = 1 }\ncutoff = 2\nsteps = 0\n");
    folder.run(&["md.pairs=[{types=[1,1],kind='morse',d0=1,alpha=5,r0=1.1}]", "output.file=end.xyz"]).exits(0);
    folder.write("job.toml", "app = 'md'\n[md]\ninput = 'end.xyz'\ncutoff = 2\nsteps = 0\n");
    folder.refuses(&[], &["md.pairs", "other potential"]);
}

#[test]
fn a_minimisation_that_runs_out_of_steps_says_so() {
    let folder = metal();
    let short = folder.run(&["md.minimize={force_tolerance=1e-9}"]).exits(3).json();
    assert_has(short["reason"].as_str().unwrap(), &["largest force"]);
    let followed = folder
        .run(&["md.stage=[{minimize=true},{}]", "md.thermostat={kind='nose-hoover',temperature=900,damping=0.2}"]);
    assert_has(&followed.exits(0).json()["warnings"].to_string(), &["stage 1 did not converge"]);
}

#[test]
fn frozen_atoms_are_chosen_by_type_id_and_place() {
    let groups = "md.group=[{types=['Ni'],box={from=[-1,-1,-1],to=[20,20,0.1]},frozen=true},{ids=[256,[3,4],[4,6]],frozen=true}]";
    let folder = metal();
    let first = &folder.run(&[groups, "output.file=end.dump"]).exits(0).json()["result"]["thermo"][0];
    let text = folder.text("end.dump");
    let still: Vec<Vec<_>> =
        text.lines().filter(|row| row.ends_with(" 0 0 0 0 0 0")).map(|row| row.split(' ').collect()).collect();
    let is_listed = |row: &&Vec<&str>| ["3", "4", "5", "6", "256"].contains(&row[0]);
    assert!(still.iter().filter(is_listed).count() == 5 && still.len() > 8);
    assert!(still.iter().all(|row| is_listed(&row) || (row[1], row[4]) == ("1", "0")));
    assert_close(&first["ke"], 1.5 * 8.617_343e-5 * 900.0 * (256 - still.len()) as f64 / 256.0, 1e-12);
}

#[test]
fn what_is_missing_or_makes_no_sense_is_refused() {
    let wall = "md.walls=[{axis=2,at=-1,epsilon=1,sigma=1,cutoff=2}]";
    let folder = metal();
    for (setting, phrases) in [
        ("md.species=['Ni','Al']", &["md.species", "type 2 is \"Al\"", "Cu, Ni"][..]),
        ("md.units=real", &["md.potential.file", "metal units"]),
        ("md.cutoff=5", &["md.cutoff", "md.potential"]),
        ("md.potential.kind=tersoff", &["md.potential.kind", "tersoff"]),
        ("md.potential.file=job.toml", &["job.toml", "line 2"]),
        ("md.lattice.cells=2", &["half the box", "replicate"]),
        ("md.special_bonds=[0,0,0]", &["md.special_bonds", "no bonds"]),
        ("md.barostat={pressure=0,damping=0.002}", &["md.barostat", "ten steps"]),
        ("md.barostat={damping=1}", &["md.barostat.pressure", "missing"]),
        ("md.group=[{ids=[999],frozen=true}]", &["md.group", "no atoms"]),
        ("md.group=[{ids=[1,[20,10]],frozen=true}]", &["md.group", "20 to 10"]),
        ("md.group=[{frozen=true}]", &["md.group", "every atom"]),
        ("md.stage=[{minimize=true,barostat={pressure=0,damping=1}}]", &["minimize", "stage of its own"]),
        (wall, &["md.walls", "open"]),
    ] {
        folder.refuses(&[setting], phrases);
    }
    folder.run(&["md.masses=[1,63.55]", "md.steps=0", "output.file=light.data"]).exits(0);
    let light = "md={input='light.data',steps=0,potential={kind='eam',file='alloy.eam'}}";
    folder.refuses(&[light], &["md.masses", "type 1 has the mass 1 in the input, and 58.69 in the potential"]);
    folder.refuses(&["md.boundary=open", "md.barostat={pressure=0,damping=1}"], &["md.barostat", "periodic"]);
    let folder = chains("");
    for (setting, phrases) in [
        ("md.bonds=[]", &["md.bonds", "bond type 1 has no coefficients"][..]),
        ("md.angles=[{type=2,kind='cosine',k=1}]", &["md.angles", "1"]),
        ("md.angles=[{type=1,kind='harmonic',k=1}]", &["theta0"]),
        ("md.special_bonds=[0,2,1]", &["md.special_bonds", "0 to 1"]),
        ("md.pairs=[{types=[1,1],d0=1,cutoff=2}]", &["d0", "morse"]),
        ("md.replicate=2000", &["md.replicate", "2^31"]),
    ] {
        folder.refuses(&[setting], phrases);
    }
    folder
        .run(&["md.bonds=[{type=1,kind='fene',k=30,r0=1,epsilon=1,sigma=1}]"])
        .is_refusal(&["bond of atoms", "broken"]);
    folder.write("job.toml", folder.text("job.toml").replace("special_bonds", "#"));
    folder.refuses(&[], &["md.special_bonds", "missing"]);
}

#[test]
fn a_broken_bond_ends_the_run_and_keeps_its_history() {
    let folder =
        chains("thermo_every = 1\n[[md.group]]\nids = [1]\nforce = [-6e4, 0, 0]\n[output]\nhistory = 'thermo.csv'");
    let summary = folder.run(&[]).exits(1).json();
    assert_has(summary["reason"].as_str().unwrap(), &["the bond of atoms 1 and 2 is broken"]);
    assert!(folder.text("thermo.csv").starts_with(&format!("{},ebond,eangle\n0,", super::THERMO)));
}

#[test]
fn a_flat_system_must_say_so_and_its_files_do() {
    let folder = Folder::with_job("app = 'md'\n[md]\ninput = 'sheet.xyz'\ncutoff = 1.9\ndt = 0.005\nsteps = 20\n");
    let rows: String = (0..16).map(|at| format!("X {} {} 0\n", at % 4, at / 4)).collect();
    folder.write("sheet.xyz", format!("16\nLattice=\"4 0 0 0 4 0 0 0 9\"\n{rows}"));
    folder.refuses(&[], &["md.dimension", "dimension = 2"]);
    folder.run(&["md.dimension=3"]).exits(0);
    assert_eq!(folder.run(&["md.dimension=2", "md.replicate=2"]).exits(0).json()["result"]["atoms"], 64);
    for name in ["end.data", "end.extxyz"] {
        let (output, input) = (format!("output.file={name}"), format!("md.input={name}"));
        let first = folder.run(&["md.dimension=2", "md.velocities={temperature=1}", &output]).exits(0).json();
        assert_close(&first["result"]["thermo"][0]["ke"], 15.0 / 16.0, 1e-12);
        let second = folder.run(&[&input]).exits(0).json();
        assert_close(
            &second["result"]["thermo"][0]["press"],
            first["result"]["thermo"][2]["press"].as_f64().unwrap(),
            1e-12,
        );
        folder.refuses(&[&input, "md.dimension=3"], &["md.dimension"]);
    }
    folder.write("sheet.xyz", folder.text("sheet.xyz").replace("X 3 3 0", "X 3 3 0.1"));
    folder.refuses(&["md.dimension=2"], &["atom 16", "plane"]);
}
