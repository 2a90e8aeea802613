//! `laplace` jobs with multigrid, materials, regions and edges on the face.

use serde_json::Value;

use crate::harness::{Folder, assert_close, assert_has, backends};
use crate::npy;

/// Two layers of 1 and 4 conductivities, each half a unit thick.
pub const WALL: &str = "app = 'laplace'\noutput.file = 't.npy'\n\
    [laplace]\nsize = [3, 10]\nspacing = 0.1\nmethod = 'multigrid'\ntolerance = 1e-13\n\
    boundary = { top = 'insulated', bottom = 'insulated', left = { face = 0 }, right = { flux = 8 } }\n";

fn total_flow(result: &Value) -> f64 {
    let edges = result["heat_flow"].as_object().unwrap().values();
    edges.chain(result["region_heat_flow"].as_array().unwrap()).map(|flow| flow.as_f64().unwrap()).sum()
}

#[test]
fn the_heat_sink_balances_in_few_iterations_with_any_cells() {
    let folder = Folder::with_job(include_str!("../../configs/heat-sink.toml"));
    let flat = ["laplace.size=[160,40,40]", "laplace.spacing=[1e-4,1e-3,1e-3]", "output={}"];
    let thin = ["laplace.size=[32,8,80]", "laplace.spacing=[5e-4,5e-3,5e-4]", "output={}"];
    for (backend, settings) in
        backends().iter().skip(1).flat_map(|backend| [(backend, &[][..]), (backend, &flat), (backend, &thin)])
    {
        let summary = folder.on(backend, &[settings, &["laplace.tolerance=1e-8"]].concat()).exits(0).json();
        let result = &summary["result"];
        assert!(summary["iterations"].as_u64().unwrap() <= 25 && total_flow(result).abs() <= 1e-6 * 15.0, "{summary}");
        assert_eq!((&result["region_heat_flow"][2], result.get("max_change")), (&15.0.into(), None));
    }
    assert!(folder.path("heat-sink.png").exists());
}

#[test]
fn the_capacitor_holds_a_little_more_than_its_parallel_plates() {
    let result = &Folder::with_job(include_str!("../../configs/capacitor.toml")).run(&[]).exits(0).json()["result"];
    let share = result["region_heat_flow"][1].as_f64().unwrap() / (4.0 * 8.8541878e-12 * 10.0);
    assert!((1.0..1.1).contains(&share) && total_flow(result).abs() < 1e-16, "{result}");
}

#[test]
fn a_layer_is_the_same_as_a_file_a_box_or_a_mask_by_either_method() {
    let folder = Folder::with_job(WALL);
    folder.write("k.csv", "1,1,1,1,1,4,4,4,4,4\n".repeat(3));
    folder.write("m.npy", npy::file(1, "|b1", false, "(3, 10)", &[0, 0, 0, 0, 0, 1, 1, 1, 1, 1].repeat(3)));
    let layers = [
        "laplace.conductivity=k.csv",
        "laplace.region=[{box={from=[0,0.5],to=[1,1]},conductivity=4}]",
        "laplace.region=[{mask='m.npy',conductivity=4}]",
    ];
    for (layer, method) in
        layers.iter().flat_map(|layer| [(layer, "laplace.method=multigrid"), (layer, "laplace.method=jacobi")])
    {
        let result = &folder.on(backends().last().unwrap(), &[layer, method]).exits(0).json()["result"];
        assert_close(&result["heat_flow"]["left"], -2.4, 1e-9);
        for (at, found) in npy::values(&folder.read("t.npy")).into_iter().enumerate() {
            let x = 0.1 * (at % 10) as f64 + 0.05;
            assert!((found - 8.0 * x.min(0.5) - 2.0 * (x - 0.5).max(0.0)).abs() < 1e-9);
        }
    }
}

#[test]
fn multigrid_ends_with_a_reason() {
    let folder = Folder::with_job(
        "app = 'laplace'\nlaplace = { size = [90, 70], method = 'multigrid' }\noutput.history = 'h.csv'",
    );
    let summary = folder.run(&[]).exits(0).json();
    assert!((1e-10..=1e-8).contains(&summary["result"]["relative_residual"].as_f64().unwrap()));
    assert!(folder.text("h.csv").starts_with("iteration,relative_residual"));
    assert_eq!(folder.run(&["laplace.max_iterations=2"]).exits(3).json()["iterations"], 2);
    assert_eq!(folder.run(&["laplace.tolerance=0", "laplace.max_iterations=25"]).exits(0).json()["iterations"], 25);
    assert_has(&folder.run(&["precision=f32", "laplace.tolerance=1e-9"]).exits(3).stdout, &["stagnation", "f64"]);
    let cold = "laplace.boundary={top=0,bottom=0,left=0,right=0}";
    assert_eq!(folder.run(&[cold]).exits(0).json()["iterations"], 0);
    assert_has(&folder.run(&["laplace.resident=false"]).exits(0).stderr, &["multigrid ignores it"]);
}

#[test]
fn a_good_conductor_at_a_fixed_edge_hides_nothing() {
    let folder = Folder::with_job(
        "app = 'laplace'\n[laplace]\nmethod = 'multigrid'\nsize = [64, 8]\nspacing = 0.001\nconductivity = 0.02\ninitial = 300\n\
         boundary = { top = { face = 300 }, bottom = { flux = 0.1 }, left = 'insulated', right = 'insulated' }\n\
         region = [{ box = { from = [0, 0], to = [0.01, 1] }, conductivity = 400 }]",
    );
    for backend in backends() {
        let outcome = folder.on(backend, &[]);
        let rise = outcome.exits(0).json()["result"]["max"].as_f64().unwrap() - 300.0;
        assert!(
            (rise / (0.1 * (0.01 / 400.0 + 0.0535 / 0.02)) - 1.0).abs() < 1e-4 && outcome.stderr.is_empty(),
            "{outcome:?}"
        );
    }
    assert_has(&folder.run(&["laplace.method=jacobi", "laplace.tolerance=0.01"]).exits(0).stderr, &["out of balance"]);
    assert!(folder.run(&["laplace.tolerance=0.01"]).exits(0).json()["result"]["max"].as_f64() > Some(300.26));
    if cfg!(feature = "hdf5") {
        for (limit, exit) in [(1, 3), (1, 3), (99, 0), (99, 0)] {
            let limit = format!("--set=laplace.max_iterations={limit}");
            let outcome = folder.oxsolve(&["run", "job.toml", "--resume", "--set=checkpoint.file=c.h5", &limit]);
            assert!(!outcome.exits(exit).stderr.contains("looser"));
        }
    }
}

#[test]
fn sources_that_cancel_in_every_cell_are_solved() {
    let settings =
        ["laplace.size=[1,20]", "laplace.source=3", "laplace.boundary.top={flux=-0.3}", "laplace.tolerance=1e-8"];
    let edges = ["laplace.boundary.left=insulated", "laplace.boundary.right=insulated"];
    assert_eq!(Folder::with_job(WALL).run(&[&settings[..], &edges].concat()).exits(0).json()["result"]["max"], 0.0);
}

#[test]
fn bad_regions_and_edges_are_refused_where_they_are_written() {
    let folder = Folder::with_job(WALL);
    let ball = "sphere={center=[0.15,0.5],radius=0.2}";
    for (region, phrases) in [
        (ball.to_owned(), &["sets nothing"][..]),
        (format!("{ball},power=1,fixed=2"), &["both `power` and `fixed`"]),
        (format!("{ball},mask='m.npy',power=1"), &["both `sphere` and `mask`"]),
        (format!("{ball},fluid={{h=1}}"), &["ambient"]),
        (format!("{ball},conductivity=-1"), &["positive"]),
        (format!("{ball},powr=1"), &["did you mean `power`"]),
        ("power=1".into(), &["no shape"]),
        ("box={from=[0,0,0],to=[1,1]},power=1".into(), &["a list of 2 lengths"]),
        ("sphere={center=[5,5],radius=1},power=1".into(), &["covers no cell"]),
    ] {
        folder.refuses(&[&format!("laplace.region=[{{{region}}}]")], &[&["laplace.region"], phrases].concat());
    }
    folder.refuses(&["laplace.boundary.top={face=1,h=2}"], &["both `face` and `h`"]);
    folder.refuses(&["laplace.boundary.top={h=-2,ambient=1}"], &["laplace.boundary.top.h", "at least 0"]);
    folder.refuses(&["laplace.conductivity=0"], &["laplace.conductivity", "positive"]);
    folder.refuses(&["laplace.boundary.left=insulated"], &["must balance", "2.4"]);
    folder.refuses(
        &["laplace.size=[90000,90000,90000]", "laplace.boundary.front=0", "laplace.boundary.back=0"],
        &["memory"],
    );
}
