//! A job's walls and groups.

use oxsolve_solvers::md::{Group, MAX_ID, Start, Wall, WallKind};
use serde_json::{Value, json};

use super::job::{Finite, GroupTable, WALLS, WallTable, read_type, refuse_any};
use crate::config::{Entry, Spanned, Value as Written, name_of};
use crate::util::Refusal;

/// It faces the `centre` of the atoms.
pub fn read_wall(Spanned { value, entry }: &Spanned<WallTable>, centre: [f64; 3]) -> Result<Wall, Refusal> {
    let (axis, at, kind) = (value.axis.0, value.at.0, value.kind.as_ref().map_or(WallKind::Lj93, |kind| kind.0));
    let sigma = match kind {
        WallKind::Harmonic => {
            refuse_any(entry, &["sigma"], "a harmonic wall has only epsilon and a cutoff").map(|()| 1.0)?
        }
        _ => value.sigma.ok_or_else(|| entry.missing("sigma", "give the wall's length scale"))?.0,
    };
    Ok(Wall { axis, at, is_low: at < centre[axis], kind, epsilon: value.epsilon.0, sigma, cutoff: value.cutoff.0 })
}

pub fn wall_settings(&Wall { axis, at, kind, epsilon, sigma, cutoff, .. }: &Wall) -> Value {
    let sigma = (kind != WallKind::Harmonic).then_some(sigma);
    json!({"axis": axis, "at": at, "kind": name_of(kind, &WALLS), "epsilon": epsilon, "sigma": sigma, "cutoff": cutoff})
}

/// `number` counts from 1.
pub fn read_group(
    number: usize,
    Spanned { value, entry }: &Spanned<GroupTable>,
    start: Start,
) -> Result<Group, Refusal> {
    let (mut group, species, dimension) = (Group::default(), start.species(), start.bounds().dimension);
    // In two dimensions, z may be left out.
    let vector = |entry: &Entry, z: f64| -> Result<[f64; 3], Refusal> {
        let parts = entry.list(dimension..=3, "a list with x, y and z")?;
        let part = |axis: usize| parts.get(axis).map_or(Ok(z), |part| part.parse().map(|Finite(part)| part));
        Ok([part(0)?, part(1)?, part(2)?])
    };
    let items = |list: &Option<Entry>, wanted| {
        list.as_ref().map_or(Ok(vec![]), |it| it.list(1..=usize::MAX, wanted).map(<[_]>::to_vec))
    };
    let id = |entry: &Entry| entry.count(1..=MAX_ID as usize).map(|id| id as u64);
    let ids = |item: &Entry| match item.value {
        Written::List(_) => {
            item.list(2..=2, "an id, or [first, last]").and_then(|ends| Ok(id(&ends[0])?..=id(&ends[1])?))
        }
        _ => id(item).map(|id| id..=id),
    };
    group.name = value.name.clone().unwrap_or_else(|| format!("group {number}"));
    group.types = items(&value.types, "a list of types")?
        .iter()
        .map(|kind| read_type(kind, &species))
        .collect::<Result<_, _>>()?;
    group.ids =
        items(&value.ids, "a list of ids, as in [1, 2, [10, 20]]")?.iter().map(ids).collect::<Result<_, _>>()?;
    if let Some(region) = &value.region {
        group.region = Some([vector(&region.from, f64::MIN)?, vector(&region.to, f64::MAX)?]);
    }
    if value.frozen {
        refuse_any(entry, &["force"], "a frozen atom feels no force")?;
    }
    (group.is_frozen, group.force) =
        (value.frozen, value.force.as_ref().map_or(Ok([0.0; 3]), |force| vector(force, 0.0))?);
    Ok(group)
}

pub fn group_settings(Group { name, types, ids, region, is_frozen, force, .. }: &Group) -> Value {
    let types = types.iter().map(|kind| json!(kind + 1)).collect();
    let ids = ids
        .iter()
        .map(|ids| if ids.start() == ids.end() { json!(ids.start()) } else { json!([ids.start(), ids.end()]) });
    let region = region.map(|[from, to]| json!({"from": from, "to": to}));
    let effect = json!({"name": name, "box": region, "frozen": is_frozen, "force": (!is_frozen).then_some(force)});
    super::joined([effect, super::without_empty([("types", types), ("ids", ids.collect())])])
}
