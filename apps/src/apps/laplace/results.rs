//! What every method reports of a field, and the files that it writes beside the solution.

use oxsolve_kernels::Field;
use oxsolve_kernels::comm::OneProcess;
use oxsolve_solvers::laplace::{Failure, Summary};
use oxsolve_solvers::{Real, Result as SolverResult};
use serde_json::{Value, json};

use super::job::{ConductivitySetting, Given, Settings, lifted};
use crate::app::Ending;
use crate::output::{Part, Written, vectors};
use crate::util::{Error, words};

/// The members of `result` that do not depend on the method.
pub fn describe<const D: usize>(summary: &Summary<D>, settings: &Settings) -> Value {
    let skipped = D - settings.cells.size.len();
    let flows = settings.edge_names().zip(summary.heat_flow[skipped..].iter().flatten().copied());
    let mut result = json!({
        "relative_residual": summary.relative_residual,
        "imbalance": summary.imbalance,
        "sum": summary.sum,
        "min": summary.min,
        "max": summary.max,
        "max_at": summary.max_at[skipped..],
        "heat_flow": flows.collect::<Value>(),
    });
    let of_region = |(number, name): (usize, &str)| {
        let [min, mean, max] =
            summary.regions[number].map_or([f64::NAN; 3], |found| [found.min, found.mean, found.max]);
        (name.to_owned(), json!({"min": min, "mean": mean, "max": max, "heat_flow": summary.region_heat_flow[number]}))
    };
    let named =
        settings.regions.iter().enumerate().filter_map(|(number, region)| Some((number, region.name.as_deref()?)));
    let probes = settings.probes.iter().zip(&summary.probes).map(|(probe, value)| (probe.name.clone(), *value));
    let optional = [
        ("region_heat_flow", !settings.regions.is_empty(), json!(summary.region_heat_flow)),
        ("regions", named.clone().next().is_some(), named.map(of_region).collect()),
        ("probes", !settings.probes.is_empty(), probes.collect()),
        ("energy", true, balance(summary)),
        ("size", settings.cells.is_fitted(), json!(settings.cells.size)),
        ("planes", settings.cells.is_fitted(), json!(settings.cells.planes())),
    ];
    optional.into_iter().filter(|(_, is_there, _)| *is_there).for_each(|(key, _, value)| result[key] = value);
    result
}

/// The net flows of the source, the edges and the regions, added up by their signs.
fn balance<const D: usize>(summary: &Summary<D>) -> Value {
    let flows =
        || summary.heat_flow.as_flattened().iter().chain(&summary.region_heat_flow).chain([&summary.source_heat]);
    let [entering, leaving] = [1.0, -1.0].map(|sign| flows().map(|flow| (sign * flow).max(0.0)).sum::<f64>() + 0.0);
    json!({"in": entering, "out": leaving, "net": entering - leaving})
}

/// A warning, if a material has been beyond its table of conductivities. `extremes` are those of all cells.
pub fn beyond_tables<const D: usize>(summary: &Summary<D>, extremes: [f64; 2], settings: &Settings) -> Option<String> {
    let regions = settings.regions.iter().zip(&summary.regions);
    let of_regions = regions.filter_map(|(region, found)| {
        Some((region.conductivity.as_ref()?, found.map(|it| [it.min, it.max])?, &region.place))
    });
    let mut all = of_regions.chain([(&settings.conductivity, extremes, settings.place_of("conductivity"))]);
    all.find_map(|(conductivity, [lowest, highest], place)| {
        let ConductivitySetting::OfTemperature(curve) = conductivity else { return None };
        let (first, last) = (*curve.knots.first()?, *curve.knots.last()?);
        let slack = 1e-3 * (last - first);
        (lowest < first - slack || highest > last + slack).then(|| {
            let [lowest, highest] = [lowest, highest].map(words::rounded);
            format!(
                "{}: the temperatures run from {lowest} to {highest}, and the conductivity's table from {first} to {last}, \
                 beyond which it is taken as level; extend it",
                place.key
            )
        })
    })
}

pub fn reason_of(failure: Failure) -> String {
    match failure {
        Failure::Unsettled(moved) => format!(
            "the nonlinear iteration on radiation or k(T) does not converge, and still moves the temperature by {moved:.1e}; \
             smooth the table, refine the grid, or take shorter steps in time"
        ),
        Failure::BelowAbsoluteZero(lowest) => format!(
            "the temperature falls to {}, which is below absolute zero, since more heat is drawn than radiation can supply; \
             check the signs of the fluxes and powers",
            words::rounded(lowest)
        ),
        _ => "multigrid could not solve a step; use precision = \"f64\", or conductances that differ less".into(),
    }
}

/// See [`Solver::regions_at`](crate::app::Solver::regions_at).
pub fn regions_at<const D: usize>(places: &[&[f64]], settings: &Settings) -> Result<Vec<u16>, Error> {
    Ok(settings.geometry::<D>(&|given: &Given| given.open(&OneProcess))?.regions_at(lifted(places, &[0.5]))?)
}

/// Writes the job's `flux_file`, if it names one.
pub fn write_flux<T: Real, const D: usize>(
    ending: &Ending,
    settings: &Settings,
    (temperature, start): (Part, [usize; D]),
    flux: impl Fn(usize) -> SolverResult<Field<T, D>>,
) -> Result<Option<Written>, Error> {
    let Some(file) = settings.flux_file.as_ref().filter(|_| ending.has_solution) else { return Ok(None) };
    let fields = (D - settings.cells.size.len()..D).map(flux).collect::<SolverResult<Vec<_>>>()?;
    let (to, components) =
        (ending.outputs.and_then(|outputs| outputs.of(file)), fields.iter().map(Field::view).collect());
    let vector = vectors::Vector { name: "heat_flux", components, start };
    match &*file.extension() {
        "npy" => vectors::write_npy(to, ending.ranks, &ending.job.layout, vector),
        _ => vectors::write_vtr(to, ending.ranks, &ending.job.layout, temperature, Some(vector)),
    }
}
