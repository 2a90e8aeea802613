//! What a job refers to by name: its probes, its contacts and its electrodes.

use oxsolve_solvers::laplace::{Contact, Fill, MAX_PROBES};
use serde::Deserialize;

use super::regions::RegionSetting;
use super::values::read_point;
use crate::config::{Entry, NonNegative, Spanned, job_value};
use crate::util::{Place, Refusal, words};

pub type ProbeList = Spanned<Vec<Spanned<ProbeTable>>>;
pub type ContactList = Spanned<Vec<Spanned<ContactTable>>>;

job_value! {
    /// That of a region or a probe. A spreadsheet would run one that began as a formula does.
    pub Name(String) = |entry| {
        let is_plain = |name: &&str| {
            !name.is_empty() && name.trim() == *name && !name.contains(char::is_control) && !name.starts_with(['=', '+', '-', '@'])
        };
        let wanted = "a name in quotes, with no space at its ends, and none of = + - @ at its start";
        entry.text().filter(is_plain).map(str::to_owned).ok_or_else(|| entry.expected(wanted))
    };
}

#[derive(Deserialize)]
#[serde(expecting = "a probe has a `name`, and the lengths that it is `at`")]
pub struct ProbeTable {
    name: Spanned<Name>,
    #[expect(dead_code, reason = "it is read from the entry")]
    at: Entry,
}

#[derive(Deserialize)]
#[serde(expecting = "a contact has a `resistance`, and the names of the two regions that it is `between`")]
pub struct ContactTable {
    between: Entry,
    resistance: NonNegative,
}

#[derive(Debug)]
pub struct Probe {
    pub name: String,
    pub at: Vec<f64>,
    pub place: Place,
}

pub fn read_probes(list: &ProbeList, axes: usize) -> Result<Vec<Probe>, Refusal> {
    list.entry.list(0..=MAX_PROBES, format_args!("at most {MAX_PROBES} probes"))?;
    let mut names = std::collections::HashSet::from(["time"]);
    let mut probes = vec![];
    for Spanned { value: ProbeTable { name, .. }, entry } in &list.value {
        if !names.insert(&name.value.0) {
            return Err(name.refuse("an earlier probe or the history's first column has this name; choose another"));
        }
        probes.push(Probe {
            name: name.value.0.clone(),
            at: read_point(entry, "at", axes)?,
            place: entry.place.clone(),
        });
    }
    Ok(probes)
}

/// The number of the region whose name is in `entry`.
fn find_region(entry: &Entry, regions: &[RegionSetting]) -> Result<usize, Refusal> {
    let names = || regions.iter().filter_map(|region| region.name.as_deref());
    regions.iter().position(|region| region.name.is_some() && region.name.as_deref() == entry.text()).ok_or_else(|| {
        let quoted: Vec<_> = names().map(|name| format!("{name:?}")).collect();
        let known = if quoted.is_empty() { "none has a `name`".into() } else { words::list_some(quoted.iter(), 8) };
        entry.unknown_name(format_args!("the name of a region ({known})"), names())
    })
}

pub fn read_contacts(list: &ContactList, regions: &[RegionSetting]) -> Result<Vec<Contact>, Refusal> {
    let read = |Spanned { value, .. }: &Spanned<ContactTable>| {
        let names = value.between.list(2..=2, "the names of two regions")?;
        names.iter().try_for_each(|name| find_region(name, regions).map(drop))?;
        Ok(Contact::new([0, 1].map(|at| names[at].text().unwrap_or_default()), value.resistance.0))
    };
    list.value.iter().map(read).collect()
}

/// The numbers of the regions that `capacitance` names.
pub fn read_electrodes(list: &Entry, regions: &[RegionSetting]) -> Result<Vec<usize>, Refusal> {
    let mut numbers = vec![];
    for name in list.list(1..=usize::MAX, "a list of the names of fixed regions")? {
        let number = find_region(name, regions)?;
        if !matches!(regions[number].fill, Fill::Fixed(_)) {
            return Err(name.place.refuse("this region is not fixed, so it is no electrode; give it `fixed = 0.0`"));
        } else if numbers.contains(&number) {
            return Err(name.place.refuse("this region is named twice; list it once"));
        }
        numbers.push(number);
    }
    Ok(numbers)
}
