//! The standard problems of `configs/heat`, against their published or exact answers.
//!
//! The NAFEMS and ISO 10211 figures are those that the sources are commonly quoted with. Where an independent computation
//! gives more digits, the test uses those.

use serde_json::Value;

use crate::harness::{Folder, assert_close, backends};

/// A folder with the job `name`, and the files that it reads.
pub fn standard(name: &str) -> Folder {
    let folder = Folder::with_job(std::fs::read(format!("configs/heat/{name}.toml")).unwrap());
    for file in std::fs::read_dir("configs/heat").unwrap().map(Result::unwrap) {
        if file.path().extension().is_some_and(|extension| extension == "csv") {
            std::fs::copy(file.path(), folder.path(file.file_name())).unwrap();
        }
    }
    folder
}

fn solve(folder: &Folder, settings: &[&str]) -> Value {
    let summary = folder.on(backends().last().unwrap(), settings).exits(0).json();
    assert_eq!(summary["warnings"], serde_json::json!([]));
    summary["result"].clone()
}

fn result(name: &str) -> Value {
    solve(&standard(name), &[])
}

#[track_caller]
fn assert_within(found: &Value, expected: f64, margin: f64) {
    assert!(
        found.as_f64().is_some_and(|found| (found - expected).abs() <= margin),
        "{found} is not {expected} ± {margin}"
    );
}

/// The folder's job without the tables from `heading` on, up to the next that is `kept`.
fn without(folder: &Folder, heading: &str, kept: &str) {
    let job = folder.text("job.toml");
    let (before, rest) = job.split_once(&format!("\n{heading}")).unwrap();
    folder.write("job.toml", format!("{before}\n{}", &rest[rest.find(kept).unwrap()..]));
}

#[test]
fn nafems() {
    assert_within(&result("nafems-t2")["probes"]["end"], 927.008, 0.01);
    assert_within(&result("nafems-t3")["probes"]["inside"], 36.6031, 0.02);
    assert_within(&result("nafems-t4")["probes"]["side"], 18.2538, 0.01);
}

#[test]
fn the_chip_package_at_rest() {
    let folder = standard("chip-package");
    without(&folder, "[laplace.time]", "[output]");
    let found = solve(&folder, &[]);
    assert_within(&found["regions"]["die"]["max"], 87.9, 0.15);
    assert_within(&found["energy"]["net"], 0.0, 2e-5);
    without(&folder, "[[laplace.contact]]", "[[laplace.probe]]");
    assert_within(&solve(&folder, &[])["probes"]["junction"], 82.5, 0.15);
}

#[test]
fn the_chip_package_as_it_warms() {
    let folder = standard("chip-package");
    let found = solve(&folder, &[]);
    assert_close(&found["energy"]["given"], 200.0, 1e-9);
    let history = folder.text("chip-package.csv");
    let rows: Vec<Vec<f64>> =
        history.lines().skip(1).map(|row| row.split(',').map(|cell| cell.parse().unwrap()).collect()).collect();
    assert!(history.starts_with("time,junction,base\n"));
    for (time, expected) in [(1e-3, 52.2), (1e-2, 64.5), (0.1, 74.8), (1.0, 79.6), (10.0, 85.1)] {
        let next = rows.partition_point(|row| row[0] < time);
        let (before, after) = (&rows[next - 1], &rows[next]);
        let junction = before[1] + (after[1] - before[1]) * (time - before[0]) / (after[0] - before[0]);
        assert_within(&junction.into(), expected, 0.15);
    }
}

#[test]
fn a_contact_a_board_and_silicon() {
    let found = result("contact");
    assert_close(&found["heat_flow"]["left"], 1_720_238.1, 1e-6);
    assert_within(&found["probes"]["before"], found["probes"]["after"].as_f64().unwrap() + 344.05, 0.01);
    assert_close(&result("board")["probes"]["hottest"], 15.478, 5e-3);
    assert_close(&result("silicon")["probes"]["hot"], 1185.514, 1e-3);
}

#[test]
fn beds_and_a_laminate_in_few_cycles() {
    let (beds, across) =
        (standard("beds"), "laplace.boundary={top={face=1},bottom={face=0},left='insulated',right='insulated'}");
    assert_close(&solve(&beds, &["laplace.max_iterations=40"])["heat_flow"]["left"], 3.568303 / 50.0, 1e-5);
    assert_close(&solve(&beds, &["laplace.max_iterations=40", across])["heat_flow"]["top"], 3.236435e-4 * 50.0, 1e-5);
    assert_close(
        &solve(&standard("laminate"), &["laplace.max_iterations=40"])["heat_flow"]["left"],
        2.0 / (1.0 + 1e-6),
        1e-6,
    );
}

#[test]
fn an_array_of_spheres() {
    assert_close(&result("spheres")["effective_conductivity"], 2.325, 5e-3);
}

#[test]
fn three_wires() {
    let folder = standard("three-wires");
    let matrix = &solve(&folder, &[])["capacitance"];
    let expected = [[93.6, -16.64, -0.509], [-16.64, 98.2, -16.64], [-0.509, -16.64, 93.6]];
    (0..9).for_each(|at| assert_close(&matrix[at / 3][at % 3], expected[at / 3][at % 3], 5e-3));
    let job = folder.text("job.toml").replacen("\nfixed = 0.0", "\nfloating = true", 1);
    folder.write("job.toml", job.replace("\ncapacitance =", "\n#"));
    assert_close(&solve(&folder, &[])["regions"]["b"]["mean"], 0.1693, 5e-3);
}

#[test]
fn iso_10211() {
    let column = [
        [9.658, 13.379, 14.729, 15.085],
        [5.252, 8.641, 10.316, 10.811],
        [3.189, 5.609, 7.014, 7.465],
        [2.014, 3.641, 4.658, 5.000],
        [1.262, 2.309, 2.986, 3.219],
        [0.740, 1.359, 1.767, 1.908],
        [0.342, 0.630, 0.820, 0.886],
    ];
    let found = result("iso-10211-1");
    (0..28).for_each(|at| {
        assert_within(&found["probes"][format!("{}.{}", at / 4 + 1, at % 4 + 1)], column[at / 4][at % 4], 0.005)
    });

    let (found, roof) = (result("iso-10211-2"), [7.064, 0.761, 7.897, 6.269, 0.827, 16.408, 16.333, 16.767, 18.334]);
    ('A'..).zip(roof).for_each(|(point, expected)| assert_within(&found["probes"][point.to_string()], expected, 0.02));
    assert_within(&found["heat_flow"]["bottom"], 9.4917, 0.01);

    let found = result("iso-10211-4");
    assert_close(&found["heat_flow"]["front"], -0.540, 5e-3);
    assert_close(&found["probes"]["outside"], 0.805, 5e-3);
}

/// At the checkerboard's centre the temperature goes as `r^0.04`, so its error falls only with a small power of the cells.
#[test]
fn a_quadrant_and_the_checkerboard() {
    let folder = standard("quadrant");
    assert_close(&solve(&folder, &[])["heat_flow"]["left"], 1.72975, 5e-4);
    let errors = |contrast: f64| {
        let square =
            |from: f64| format!("{{box={{from=[{from},{from}],to=[{0},{0}]}},conductivity={contrast}}}", from + 0.5);
        let regions = format!("laplace.region=[{},{}]", square(0.0), square(0.5));
        ["1e-3", "1e-6", "1e-9"].map(|least| {
            let found = solve(&folder, &[&regions, &format!("laplace.grid.min_spacing={least}"), "output={}"]);
            1.0 - found["heat_flow"]["left"].as_f64().unwrap() / contrast.sqrt()
        })
    };
    let (mild, stark) = (errors(10.0), errors(1000.0));
    assert!(mild[2].abs() < 1e-3 && mild[0] > 5.0 * mild[1].abs(), "{mild:?}");
    assert!(stark.windows(2).all(|pair| (0.5..0.7).contains(&(pair[1] / pair[0]))), "{stark:?}");
}
