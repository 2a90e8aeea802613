//! LAMMPS, ASE and MDAnalysis read what we write, and LAMMPS then takes the same steps.
//!
//! `lmp` must be on the path, and `OXSOLVE_READERS` names a folder with the two Python packages.

use std::process::Command;

use super::MIXTURE;
use super::parts::{chains, metal};
use crate::harness::{Folder, Outcome, assert_close};

/// What a script prints, unless the readers are missing.
#[track_caller]
pub fn read_with_python(folder: &Folder, script: &str) -> Option<String> {
    let packages = std::env::var_os("OXSOLVE_READERS").or_else(|| oxsolve_testkit::lacks_peer("ASE and MDAnalysis"))?;
    let mut command = Command::new("python3");
    let script = format!("import ase.io, MDAnalysis as mda, numpy as np\n{script}");
    command.current_dir(folder.path("")).env("PYTHONPATH", packages).args(["-W", "ignore", "-c", &script]);
    Some(Outcome::of(&mut command).exits(0).stdout.clone())
}

/// The numbers that a script prints after `RESULT`, unless LAMMPS is missing.
#[track_caller]
fn lammps(folder: &Folder, script: &str) -> Option<Vec<f64>> {
    Command::new("lmp").arg("-h").output().map(drop).ok().or_else(|| oxsolve_testkit::lacks_peer("LAMMPS"))?;
    folder.write("in", script);
    let mut command = Command::new("lmp");
    command.current_dir(folder.path("")).args(["-in", "in", "-log", "none"]).env("OMPI_MCA_btl", "self");
    let printed = Outcome::of(&mut command).exits(0).stdout.clone();
    let numbers = printed.lines().find_map(|line| line.strip_prefix("RESULT ")).unwrap().split(' ');
    Some(numbers.map(|number| number.parse().unwrap()).collect())
}

#[test]
fn ase_and_mdanalysis_read_every_format() {
    let folder = Folder::with_job(MIXTURE.replace("steps = 45", "steps = 40"));
    folder.run(&["output.file=end.extxyz"]).exits(0);
    folder.run(&["md.trajectory.file=run.dump"]).exits(0);
    let mut sources = "[dict(coordinates='run.dump', format='LAMMPSDUMP')]".to_owned();
    if cfg!(feature = "hdf5") {
        folder.run(&["md.trajectory.file=run.h5md"]).exits(0);
        sources += " + [dict(coordinates='run.h5md')]";
    }
    let script = format!(
        "\
end = ase.io.read('end.extxyz')
assert np.array_equal(np.bincount(end.arrays['type']), [0, 192, 64]) and abs(end.get_forces().sum(axis=0)).max() < 1e-10
assert np.allclose(ase.io.read('end.data', format='lammps-data', atom_style='atomic').get_all_distances(mic=True), end.get_all_distances(mic=True))
for frames in ase.io.read('run.extxyz', ':'), ase.io.read('run.dump', ':', format='lammps-dump-text'):
    assert len(frames) == 3 and np.allclose(frames[-1].get_all_distances(mic=True), end.get_all_distances(mic=True))
for source in {sources}:
    universe = mda.Universe('end.data', source.pop('coordinates'), atom_style='id type x y z', **source)
    assert len(universe.trajectory) == 3 and np.allclose(universe.trajectory[-1].positions, end.positions, atol=1e-5)
    assert np.allclose(universe.dimensions[:3], end.cell.lengths())"
    );
    read_with_python(&folder, &script);
}

#[test]
fn lammps_takes_the_same_nose_hoover_steps_in_metal_units() {
    let folder = Folder::with_job(
        "app = 'md'\n[md]\nunits = 'metal'\nlattice = { kind = 'bcc', cells = 5, density = 0.024, fractions = [0.5, 0.5] }
        masses = [39.948, 83.798]\nvelocities = { temperature = 150 }\ncutoff = 8.5\ntail_correction = true\nskin = 1
        pairs = [{ types = [1, 1], epsilon = 0.0103, sigma = 3.4 }, { types = [2, 2], epsilon = 0.014, sigma = 3.65 }]
        dt = 0.005\nsteps = 100\nthermostat = { kind = 'nose-hoover', temperature = 200, damping = 0.1 }",
    );
    folder.run(&["md.steps=0", "output.file=start.data"]).exits(0);
    let ours = folder.run(&[]).exits(0).json();
    let script = "units metal\npair_style lj/cut 8.5\nread_data start.data\npair_modify tail yes
        neigh_modify every 1 delay 0 check yes\ntimestep 0.005
        fix bath all nvt temp 200 200 0.1\nrun 100\nprint 'RESULT $(temp:%.16g) $(pe/atoms:%.16g) $(press:%.16g)'\n";
    for (name, theirs) in ["temp", "pe", "press"].into_iter().zip(lammps(&folder, script).unwrap_or_default()) {
        assert_close(&ours["result"]["thermo"][10][name], theirs, 1e-10);
    }
}

#[test]
fn every_reader_takes_coefficients_for_each_pair() {
    let folder = Folder::with_job(MIXTURE.replace("sigma = 0.88 }", "sigma = 0.88 }, { types = [1, 2], cutoff = 2 }"));
    let ours = folder.run(&[]).exits(0).json();
    let script = "pair_style lj/cut 9\nread_data end.data\nrun 0\nprint 'RESULT $(pe:%.16g)'\n";
    if let Some(theirs) = lammps(&folder, script) {
        assert_close(&ours["result"]["thermo"][5]["pe"], theirs[0], 1e-12);
    }
    let script = "\
end = ase.io.read('end.data', format='lammps-data', atom_style='atomic')
assert np.allclose(mda.Universe('end.data', atom_style='id type x y z').atoms.masses, end.get_masses(), rtol=1e-6)";
    read_with_python(&folder, script);
}

const PRINT: &str = "thermo_style custom step temp pe press pxy pyz vol\nthermo_modify norm no\nrun 50
print 'RESULT $(temp:%.16g) $(pe/atoms:%.16g) $(press:%.16g) $(pxy:%.16g) $(pyz:%.16g) $(vol:%.16g)'\n";

/// LAMMPS reads the job's start, gets a `script` after that, and must end its 50 steps as the job does.
#[track_caller]
fn lammps_agrees(folder: &Folder, styles: &str, script: &str, tolerance: f64) {
    folder.run(&["md.steps=0", "output.file=start.data"]).exits(0);
    let ours = &folder.run(&["md.steps=50"]).exits(0).json()["result"]["thermo"][5];
    let script = format!("{styles}\nread_data start.data\nneigh_modify delay 0\n{script}\n{PRINT}");
    for (name, theirs) in
        ["temp", "pe", "press", "pxy", "pyz", "volume"].into_iter().zip(lammps(folder, &script).unwrap_or_default())
    {
        assert_close(&ours[name], theirs, tolerance);
    }
}

#[test]
fn lammps_continues_tilted_chains_under_a_rising_pressure() {
    let folder = chains(
        "thermostat = { kind = 'nose-hoover', temperature = 1, damping = 0.5 }
        barostat = { kind = 'iso', pressure = [1, 9], damping = 1 }",
    );
    let styles =
        "atom_style molecular\npair_style morse 2\nbond_style fene\nangle_style cosine\nspecial_bonds lj 0 0.5 1";
    lammps_agrees(&folder, styles, "fix move all npt temp 1 1 0.5 iso 1 9 1", 1e-9);

    folder.run(&["md.steps=20", "output.file=end.extxyz", "md.trajectory={file='run.dump',every=10}"]).exits(0);
    folder.run(&["md.steps=20", "output.file=end.data"]).exits(0);
    if cfg!(feature = "hdf5") {
        folder.run(&["md.steps=20", "md.trajectory={file='run.h5md',every=10}"]).exits(0);
    }
    let script = "\
import os
end, data = ase.io.read('end.extxyz'), ase.io.read('end.data', format='lammps-data', atom_style='molecular')
for other in data, ase.io.read('run.dump', -1, format='lammps-dump-text'):
    assert np.allclose(other.cell, end.cell) and np.allclose(other.get_distances(0, range(64), mic=True), end.get_distances(0, range(64), mic=True))
assert len(set(data.arrays['mol-id'])) == 8 and end.cell[1, 0] > 0.5
for source in [dict(coordinates='run.dump', format='LAMMPSDUMP')] + [dict(coordinates='run.h5md')] * os.path.exists('run.h5md'):
    universe = mda.Universe('end.data', source.pop('coordinates'), **source)
    assert len(universe.bonds) == 248 and np.allclose(universe.trajectory[-1].dimensions, end.cell.cellpar(), atol=1e-4)";
    read_with_python(&folder, script);
}

#[test]
fn lammps_has_the_same_finnis_sinclair_alloy() {
    lammps_agrees(
        &metal(),
        "units metal",
        "pair_style eam/fs\npair_coeff * * alloy.eam Ni Cu\ntimestep 0.002\nfix move all nve",
        1e-9,
    );
}

#[test]
fn lammps_has_the_same_buckingham_pairs_tables_and_walls() {
    let folder = Folder::with_job("app = 'md'\n[md]\nlattice = { cells = 4, density = 0.9, fractions = [0.5, 0.5] }\ndt = 0.005
        velocities = { temperature = 1 }\nboundary = ['periodic', 'periodic', 'open']\ncutoff = 2.5
        pairs = [{ types = [1, 1], kind = 'buckingham', a = 4e5, rho = 0.08, c = 3 }, { types = [2, 2], epsilon = 1, sigma = 1 },
            { types = [1, 2], kind = 'table', file = 'soft.table' }]
        walls = [{ axis = 2, at = -1.1, kind = 'lj126', epsilon = 1, sigma = 1, cutoff = 2 }, { axis = 'z', at = 6.5, kind = 'harmonic', epsilon = 90, cutoff = 1 }]");
    let row = |at: i32| (at + 1, 0.5 + f64::from(at) * 0.001);
    let rows: String = (0..=2000)
        .map(row)
        .map(|(number, r)| format!("{number} {r} {} {}\n", (2.5 - r).powi(4), 4.0 * (2.5 - r).powi(3)))
        .collect();
    folder.write("soft.table", format!("SOFT\nN 2001\n\n{rows}"));
    let script = "change_box all z final -2 8 boundary p p f units box\npair_style hybrid buck 2.5 lj/cut 2.5 table spline 20000
        pair_coeff 1 1 buck 4e5 0.08 3\npair_coeff 2 2 lj/cut 1 1\npair_coeff 1 2 table soft.table SOFT 2.5\nfix move all nve
        fix low all wall/lj126 zlo -1.1 1 1 2 units box\nfix high all wall/harmonic zhi 6.5 90 0 1 units box
        fix_modify low energy yes\nfix_modify high energy yes\nrun 50\nprint 'RESULT $(temp:%.16g) $(pe:%.16g)'\n";
    folder.run(&["md.steps=0", "output.file=start.data"]).exits(0);
    let ours = &folder.run(&["md.steps=50"]).exits(0).json()["result"]["thermo"][5];
    let script = format!("read_data start.data\nneigh_modify delay 0\n{script}");
    for (name, theirs) in ["temp", "pe"].into_iter().zip(lammps(&folder, &script).unwrap_or_default()) {
        assert_close(&ours[name], theirs, 1e-8);
    }
}
