//! The two time levels of a stencil, with its kernel bound from each to the other.

use super::fields::Fields;
use super::sweep::Sweep;
use crate::array::{Field, Scalar};
use crate::base::{Result, invalid};
use crate::grid::{Domain, Halo, Wall, check_alike};
use crate::lang::{Number, Plain};
use crate::launch::{Call, Launch};
use crate::memory::RawView;

pub struct Pair<F, const D: usize> {
    pub levels: [F; 2],
    /// The one that reads each level.
    pub sweeps: [Sweep<D>; 2],
    pub monitor: RawView,
}

impl<F, const D: usize> Pair<F, D> {
    /// Copies the `start`, and calls `sweep` for each direction, with the number of the level that it reads last. An
    /// error on one rank is an error on all.
    pub fn bind<T: Plain, M: Number>(
        domain: &Domain<D>,
        mut start: F,
        boundaries: Vec<[[impl Into<Wall<T, D>>; 2]; D]>,
        mut sweep: impl FnMut(&mut F, &F, &mut Scalar<M>, usize) -> Call<'static>,
    ) -> Result<Self>
    where
        F: Fields<T, D>,
    {
        let walls: Vec<_> = boundaries.into_iter().map(|axes| axes.map(|ends| ends.map(Into::into))).collect();
        let halos_of = |level: &mut F| -> Vec<Halo<D>> {
            level.fields_mut().iter_mut().zip(&walls).map(|(field, walls)| Halo::of(field, walls.clone())).collect()
        };
        check_alike(domain, &halos_of(&mut start))?;

        let bind_both = || -> Result<Self> {
            let queue = start.fields()[0].queue().clone();
            for halo in halos_of(&mut start) {
                halo.check(domain)?;
                halo.field.check_device(&queue)?;
            }
            let mut copy = F::from_fields(start.fields().iter().map(Field::try_clone).collect::<Result<_>>()?);
            let mut monitor = queue.scalar(M::ZERO)?;
            let mut bind = |next: &mut F, now: &mut F, from: usize| -> Result<Sweep<D>> {
                let lent = |next: &F, monitor: &Scalar<M>| -> Vec<RawView> {
                    next.fields().iter().map(|field| &field.raw).chain([monitor.raw()]).cloned().collect()
                };
                let before = lent(next, &monitor);
                let launch = Launch::new(domain.interior(), sweep(next, now, &mut monitor, from))?;
                if !before.iter().zip(lent(next, &monitor)).all(|(before, after)| before.shares_storage(&after)) {
                    invalid!("the sweep has replaced the next field or the monitor; only pass them to the kernel");
                }
                check_written(&launch, next.fields())?;
                Ok(Sweep { launch, halos: halos_of(now), steps: None, last_monitor: None })
            };
            let sweeps = [bind(&mut copy, &mut start, 0)?, bind(&mut start, &mut copy, 1)?];
            Ok(Self { levels: [start, copy], sweeps, monitor: monitor.raw().clone() })
        };
        domain.communicator().agree(bind_both())
    }
}

fn check_written<T, const D: usize>(launch: &Launch, next: &[Field<T, D>]) -> Result<()> {
    let is_written =
        |field: &Field<T, D>| launch.memory().any(|(role, raw)| role.writes() && raw.shares_storage(&field.raw));
    let Some(number) = next.iter().position(|field| !is_written(field)) else { return Ok(()) };
    let which = if next.len() == 1 { "the next field".to_owned() } else { format!("the next field at index {number}") };
    invalid!("kernel `{}` does not write {which}; pass it for a `&mut T` parameter", launch.name())
}
