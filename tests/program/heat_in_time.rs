//! `laplace` jobs in time, the files that ParaView reads, and what is refused of the wider model.

use crate::harness::{Folder, assert_close, assert_has};
use crate::npy;

/// An insulated plate of capacity 3, less a void corner of 0.25, that takes up 11 in each unit of time.
pub const HEATED: &str = "app = 'laplace'\n[output]\nfile = 't.npy'\nhistory = 'h.csv'\n\
    [laplace]\nspacing = [[0.25, 0.25, 0.5], [0.5, 1, 0.5, 1]]\ncapacity = 1\nconductivity = 5\n\
    boundary = { top = 'insulated', bottom = 'insulated', left = 'insulated', right = 'insulated' }\n\
    region = [{ box = { from = [0, 0], to = [0.5, 0.5] }, void = true },\n\
              { name = 'heater', box = { from = [0.6, 1.2], to = [1, 2.1] }, power = 11 }]\n\
    probe = [{ name = 'a, \"b\"', at = [1, 3] }]\ntime = { end = 2, step = 0.25 }\n";

/// The arrays that are appended to a `.vtr` file of `f64`.
fn appended(file: &[u8]) -> Vec<Vec<f64>> {
    let mark = b"encoding=\"raw\">_";
    let mut rest = &file[file.windows(mark.len()).position(|window| window == mark).unwrap() + mark.len()..];
    let mut arrays = vec![];
    while !rest.starts_with(b"</AppendedData>") {
        let (values, after) = rest[8..].split_at(u64::from_le_bytes(rest[..8].try_into().unwrap()) as usize);
        arrays.push(values.chunks(8).map(|bytes| f64::from_le_bytes(bytes.try_into().unwrap())).collect());
        rest = after;
    }
    arrays
}

#[test]
fn a_job_in_time_has_a_row_a_step_and_keeps_its_energy() {
    let folder = Folder::with_job(HEATED);
    let summary = folder.run(&["output.image=p.png"]).exits(0).json();
    assert_eq!(
        (&summary["status"], &summary["iterations"], &summary["result"]["time"]),
        (&"completed".into(), &8.into(), &2.0.into())
    );
    assert_close(&summary["result"]["energy"]["stored"], 22.0, 1e-12);
    let (field, history) = (npy::values(&folder.read("t.npy")), folder.text("h.csv"));
    let volume = |at: usize| [0.25, 0.25, 0.5][at / 4] * [0.5, 1.0][at % 2];
    let heat: f64 = field.iter().enumerate().filter(|(_, t)| !t.is_nan()).map(|(at, t)| t * volume(at)).sum();
    assert!((heat - 22.0).abs() < 1e-11 && field[0].is_nan() && field[4].is_nan());
    assert!(history.starts_with("time,\"a, \"\"b\"\"\"\n0.25,") && history.lines().count() == 9, "{history}");
    assert!(
        history.ends_with(&format!("\n2.0,{}\n", summary["result"]["probes"]["a, \"b\""]))
            && folder.path("p.png").exists()
    );

    // A result with voids can start another job, in any format.
    folder.run(&["laplace.initial=t.npy", "output.file=u.csv"]).exits(0);
    let mean = &folder
        .run(&["laplace.initial=u.csv", "laplace.time={end=100,step=50}", "laplace.conductivity=1e9"])
        .exits(0)
        .json();
    assert_close(&mean["result"]["regions"]["heater"]["mean"], 11.0 * 104.0 / 2.75, 1e-8);
    assert_has(&folder.run(&["laplace.max_iterations=3"]).exits(3).stdout, &["limit of steps", "7.5e-1"]);
}

#[test]
fn a_series_lists_its_frames_and_a_rerun_keeps_them() {
    let (folder, series) = (Folder::with_job(HEATED), ["laplace.time.series=a&b.pvd", "laplace.time.every=0.75"]);
    folder.run(&series).exits(0);
    let list = folder.text("a&b.pvd");
    assert_has(
        &list,
        &["timestep=\"0.0\" file=\"a&amp;b.frames/00000.vtr\"", "\"1.5\"", "\"2.0\" file=\"a&amp;b.frames/00003.vtr\""],
    );
    let last = appended(&folder.read("a&b.frames/00003.vtr"));
    assert_eq!(last[1..], [vec![0.0, 0.5, 1.5, 2.0, 3.0], vec![0.0, 0.25, 0.5, 1.0], vec![0.0]]);
    assert!(last[0].iter().map(|t| t.to_bits()).eq(npy::values(&folder.read("t.npy")).into_iter().map(f64::to_bits)));
    folder.run(&series).exits(0);
    assert!(folder.text("a&b.1.pvd") == list && folder.text("a&b.pvd").contains("a&amp;b.1.frames/00003.vtr"));
}

#[test]
fn the_flux_through_layers_is_the_same_in_every_cell() {
    let folder = Folder::with_job(crate::heat::WALL);
    let layer = "laplace.region=[{box={from=[0,0.33],to=[1,0.71]},conductivity=40}]";
    for method in ["laplace.method=multigrid", "laplace.method=jacobi"] {
        folder.run(&[layer, method, "laplace.flux_file=q.npy"]).exits(0);
        let file = folder.read("q.npy");
        assert!(npy::split(&file).0.contains("(3, 10, 2)"));
        assert!(npy::values(&file).chunks(2).all(|flux| flux[0].abs() < 1e-7 && (flux[1] + 8.0).abs() < 1e-7));
    }
    folder.run(&["laplace.flux_file=q.vtr"]).exits(0);
    let arrays = appended(&folder.read("q.vtr"));
    assert!(
        arrays[1].len() == 90
            && arrays[1].chunks(3).all(|flux| (flux[0] + 8.0).abs() + flux[1].abs() + flux[2].abs() < 1e-9)
    );
}

#[test]
fn a_table_that_the_temperatures_leave_is_warned_of() {
    let folder = Folder::with_job(crate::heat::WALL);
    let outcome = folder.run(&["laplace.conductivity={temperatures=[0,1],values=[1,2]}", "laplace.tolerance=1e-8"]);
    assert_has(&outcome.exits(0).stderr, &["laplace.conductivity", "taken as level"]);
}

#[test]
fn bad_models_are_refused_where_they_are_written() {
    let folder = Folder::with_job(HEATED);
    let region = |keys: &str| format!("laplace.region=[{{name='a',box={{from=[0,0],to=[1,1]}},{keys}}}]");
    let edge = |keys: &str| format!("laplace.boundary.top={{{keys}}}");
    for (setting, phrases) in [
        ("laplace.capacity=-1".to_owned(), &["laplace.capacity", "positive"][..]),
        (region("capacity=0"), &["laplace.region", "positive"]),
        (region("power={times=[0,2,1],values=[1,2,3]}"), &["laplace.region", "out of order", "1 after 2"]),
        (region("conductivity={temperatures=[0,1],values=[1]}"), &["2 temperatures and 1 values"]),
        (region("conductivity=[1,2,3]"), &["one for each axis"]),
        (region("void=true,floating=true"), &["both `floating` and `void`"]),
        (region("label=1"), &["both `box` and `label`"]),
        (edge("face={times=[1,1],values=[0,5]}"), &["laplace.boundary.top", "for a jump"]),
        (edge("emissivity=0.5,ambient=20"), &["laplace.boundary.top", "`absolute_zero` is needed"]),
        (edge("emissivity=1.5,ambient=20"), &["from 0 to 1"]),
        (edge("emissivity=0.5"), &["laplace.boundary.top.ambient", "missing"]),
        ("laplace.absolute_zero=1".into(), &["laplace.absolute_zero", "give 0 for kelvin"]),
        ("laplace.contact=[{between=['heater','heatr'],resistance=1}]".into(), &["did you mean \"heater\""]),
        ("laplace.capacitance=['heater']".into(), &["not fixed"]),
        ("laplace.probe=[{name='p',at=[1.01,0]}]".into(), &["laplace.probe", "outside the grid"]),
        ("laplace.probe=[{name='p',at=[0.2,0.2]}]".into(), &["in a void"]),
        ("laplace.probe=[{name='=1+1',at=[1,1]}]".into(), &["at its start"]),
        ("laplace.probe=[{name='time',at=[1,1]}]".into(), &["choose another"]),
        ("laplace.gradient=[0,1]".into(), &["make both periodic"]),
        ("laplace.size=[3,5]".into(), &["5 cells and 4 widths"]),
        ("laplace.grid={extent=[1,1],min_spacing=1,max_spacing=1}".into(), &["`grid` chooses the cells"]),
        ("laplace.time.step=0".into(), &["laplace.time.step", "positive"]),
        ("laplace.time.every=1".into(), &["name a `series`"]),
    ] {
        folder.refuses(&[&setting], phrases);
    }
    folder.refuses(&["laplace.absolute_zero=0", &edge("emissivity=0.5,ambient=-5")], &["-5 is below absolute zero"]);
    folder.refuses(&["laplace.absolute_zero=0", "laplace.initial=-1"], &["laplace.initial", "below absolute zero"]);
    let steady = Folder::with_job(crate::heat::WALL);
    steady.refuses(&["laplace.time.end=1"], &["laplace.capacity", "missing"]);
    steady.refuses(&[&edge("flux={times=[0,1],values=[0,5]}")], &["laplace.boundary.top", "steady state"]);
    let apart = "laplace.region=[{name='a',box={from=[0,0],to=[1,0.2]}},{name='b',box={from=[0,0.3],to=[1,1]}}]";
    steady.run(&[apart, "laplace.contact=[{between=['a','b'],resistance=1}]"]).is_refusal(&["do not touch"]);
    steady.run(&["laplace.region=[{sphere={center=[0.1,0.5],radius=0.01},fixed=1}]"]).is_refusal(&["its radius"]);
    let speck = "laplace.region=[{box={from=[0.09,0.49],to=[0.11,0.51]},fixed=1}]";
    steady.run(&[speck]).is_refusal(&["no heat can reach it"]);
}
