//! What groups do to their atoms. This is the last term, since it takes all force from a frozen atom.

use super::term::{Evaluation, Placed, Tally};
use crate::md::atoms::Unwrapping;
use crate::md::system::{Atom, Bounds, Group, MAX_GROUPS, Numbering, Site, Space, dot, plus, unwrapped};
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Queue, Scalar, Sum, Table, kernel};

/// Which atoms are in which groups.
pub struct Members {
    /// By number, with a bit for each group.
    masks: Vec<u32>,
    /// The bits of the frozen groups.
    frozen: u32,
    forces: Vec<[f64; 3]>,
}

impl Members {
    /// Of `atoms` that are wrapped into the box, and that the `holders` have between them.
    pub fn new(
        groups: &[Group],
        atoms: impl Iterator<Item = Atom>,
        numbering: &Numbering,
        bounds: &Bounds,
        holders: &dyn Communicator,
    ) -> Result<Self> {
        if groups.len() > MAX_GROUPS {
            refuse!("group", "there are {}; merge them into at most {MAX_GROUPS}", groups.len());
        }
        for Group { name, ids, .. } in groups {
            if let Some(ids) = ids.iter().find(|ids| !numbering.has_any(ids)) {
                refuse!(
                    "group",
                    "{name:?} has the ids {} to {}, and there are no atoms with those; correct them",
                    ids.start(),
                    ids.end()
                );
            }
        }
        let groups: Vec<_> = groups.iter().map(Group::sorted).collect();
        let mask = |test: &dyn Fn(&Group) -> bool| {
            groups.iter().rev().fold(0, |mask, group| mask << 1 | u32::from(test(group)))
        };
        let mut masks = vec![0; numbering.count as usize];
        for atom in atoms {
            masks[numbering.number(atom.id).expect("it is of these atoms")] = mask(&|group| group.has(&atom));
        }
        holders.combine(&mut masks, |a: u32, b| a | b)?;
        let filled = masks.iter().fold(0, |filled, mask| filled | mask);
        for (bit, Group { name, force, .. }) in groups.iter().enumerate() {
            if filled >> bit & 1 == 0 {
                refuse!("group", "{name:?} has no atoms; correct its types, ids or box");
            } else if !force.iter().all(|part| part.is_finite()) || (bounds.dimension == 2 && force[2] != 0.0) {
                refuse!(
                    "group",
                    "the force on {name:?} is {force:?}; give a finite one, which in two dimensions has no z"
                );
            }
        }
        let members = Self {
            masks,
            frozen: mask(&|group| group.is_frozen),
            forces: groups.iter().map(|group| group.force).collect(),
        };
        if members.masks.iter().all(|mask| mask & members.frozen != 0) {
            refuse!("group", "every atom is frozen; leave some free");
        }
        Ok(members)
    }

    /// Whether each atom is, by number. It is empty if none is.
    pub fn frozen(&self) -> Vec<bool> {
        self.masks.iter().filter(|_| self.frozen != 0).map(|mask| mask & self.frozen != 0).collect()
    }

    /// Whether any atom is held or pushed.
    pub fn have_effect(&self) -> bool {
        self.frozen != 0 || self.forces.iter().any(|&force| force != [0.0; 3])
    }
}

#[kernel]
fn group_forces(
    force: &mut [f64; 3],
    site: &Site,
    unwrapping: &Unwrapping,
    number: &u32,
    masks: Table<u32>,
    applied: Table<[f64; 3]>,
    frozen: u32,
    space: &Scalar<Space>,
    tally: &mut Sum<Tally>,
) {
    let mut mask = if site.is_own() { masks[*number as usize] } else { 0 };
    if mask & frozen != 0 {
        // A NaN stays, since it is another term's alarm.
        *force = force.map(|part| if part.is_finite() { 0.0 } else { part });
        return;
    }
    while mask != 0 {
        let push = applied[mask.trailing_zeros() as usize];
        *force = plus(*force, 1.0, push);
        tally.add(Tally::of_energy(-dot(push, space.place(unwrapped(space.pbc, site.position, unwrapping.image)))));
        mask &= mask - 1;
    }
}

pub struct Groups {
    masks: Buffer<u32>,
    forces: Buffer<[f64; 3]>,
    frozen: u32,
}

impl Groups {
    pub fn new(queue: &Queue, Members { masks, frozen, forces }: &Members) -> Result<Self> {
        Ok(Self { masks: queue.upload(masks)?.named("groups"), forces: queue.upload(forces)?, frozen: *frozen })
    }
}

impl Placed for Groups {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        let (images, numbers, tally) = (to.scene.images, &to.scene.directory.numbers, to.tally.view_mut());
        let call = group_forces(
            &mut *to.forces,
            to.sites,
            images,
            numbers,
            &self.masks,
            &self.forces,
            self.frozen,
            to.space,
            tally,
        );
        to.launch(call)
    }
}
