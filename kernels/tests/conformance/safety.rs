//! What safe code might try, and that must neither be undefined nor depend on chance.

use crate::assert_refused;
use oxsolve_kernels::comm::{Communicator, Domain, Halo, Halos, Incoming, OneProcess, Outgoing};
use oxsolve_kernels::{
    Boundary, Callable, DeviceFn, Field, Near, Plain, Queue, Result, Scalar, Schedule, Stencil, apply, device, kernel,
};
use oxsolve_testkit::{Deferred, Outcome, on_ranks};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WALLS: [[Boundary; 2]; 1] = [[Boundary::Mirror; 2]];

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Padded {
    is_on: u8,
    rate: f64,
}

impl Padded {
    /// The same value each time, with `filler` in its padding.
    fn among(filler: u8) -> Self {
        let mut value = MaybeUninit::<Self>::uninit();
        // SAFETY: every byte is written, and then each field.
        unsafe {
            value.as_mut_ptr().write_bytes(filler, 1);
            ((*value.as_mut_ptr()).is_on, (*value.as_mut_ptr()).rate) = (1, 0.5);
            std::hint::black_box(value).assume_init()
        }
    }
}

#[kernel]
fn smooth<T: Plain>(next: &mut f64, u: Near<f64, 1, 1>, _beside: &T, by: [Padded; 1]) {
    *next = by[0].rate * (u[[-1]] + u[[1]]);
}

/// The depth that each of some ranks gets for a kernel with a second field of `T`, when it asks for four.
fn depths<T: Plain>(ranks: usize) -> Vec<(usize, Option<&'static str>)> {
    on_ranks(ranks, |communicator| {
        let (queue, mut filler) = (Queue::serial(), 16 * communicator.rank() as u8);
        let domain = Domain::split([64], communicator).unwrap();
        let beside = queue.zeros::<T>(domain.block().len()).unwrap();
        let field = Field::zeros(&queue, domain.block().shape(), 1).unwrap();
        let stencil = Stencil::<f64, 1>::new(domain, field, WALLS, |next, u, _| {
            filler += 1;
            smooth::<T>(next, u, &beside, [Padded::among(filler)]).with(Schedule::new().sweeps_per_pass(4))
        });
        stencil.map(|stencil| (stencil.sweeps_per_pass(), stencil.why_fewer_sweeps())).unwrap()
    })
}

#[test]
fn padding_does_not_decide_whether_a_kernel_is_blocked() {
    assert_eq!(depths::<[u8; 3]>(2), [(4, None); 2]);
}

#[test]
fn ranks_exchange_no_bool_and_no_padding_for_a_pass() {
    assert_eq!([depths::<bool>(1), depths::<Padded>(1)], [[(4, None)]; 2]);
    for (depth, why) in [depths::<bool>(2), depths::<Padded>(2)].concat() {
        assert!(depth == 1 && why.unwrap().contains("a `bool` or padding"));
    }
}

#[test]
fn a_sweep_cannot_replace_the_field_that_was_checked() -> Outcome {
    let queue = Queue::serial();
    let (field, beside) = (Field::zeros(&queue, [8], 2)?, queue.zeros::<u8>(8)?);
    let sweep = |next: &mut Field<f64, 1>, u: &Field<f64, 1>, _: &mut Scalar<f64>| {
        *next = Field::zeros(&queue, [8], 1).unwrap();
        smooth::<u8>(next, u, &beside, [Padded::among(0)])
    };
    assert_refused!(Stencil::new(Domain::whole([8])?, field, WALLS, sweep), "replaced the next field");
    Ok(())
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Countdown {
    step: u32,
}

#[device]
fn count_down(by: Countdown, from: u32) -> u32 {
    if from == 0 { 0 } else { apply(by, from - by.step) }
}

impl Callable for Countdown {
    type Input = u32;
    type Output = u32;
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(count_down::call);
}

#[test]
fn recursion_through_a_callable_is_refused_on_the_host_too() {
    #[kernel]
    fn run_down(x: &mut u32) {
        *x = count_down(Countdown { step: 1 }, *x);
    }
    assert_refused!(Queue::serial().launch(1, run_down(&mut [3])), "recurses into `count_down`");
}

#[test]
fn the_flat_view_of_an_entered_array_stays_within_it() -> Outcome {
    let mut backwards = ndarray::arr1(&[1, 2, 3]);
    backwards.invert_axis(ndarray::Axis(0));
    let entered = Queue::serial().enter("backwards", backwards)?;
    assert_eq!(entered.flat().to_vec()?, [3, 2, 1]);
    assert_eq!(entered.exit()?.to_vec(), [3, 2, 1]);
    Ok(())
}

/// Claims a higher rank each time that it is asked.
struct Drifting(AtomicUsize);

impl Communicator for Drifting {
    fn rank(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    fn size(&self) -> usize {
        2
    }

    fn exchange_while(&self, _: &[Outgoing], _: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        OneProcess.exchange_while(&[], &mut [], meanwhile)
    }
}

#[test]
fn a_communicator_cannot_move_a_block_after_it_was_checked() -> Outcome {
    let domain = Domain::split([5], Arc::new(Drifting(0.into())))?;
    assert_eq!([domain.block(), domain.block()], [(0..3).into(); 2]);
    assert_refused!(Domain::split([5], Arc::new(Drifting(2.into()))), "rank 2 of 2");
    Ok(())
}

#[test]
fn halos_that_are_dropped_inside_a_loan_finish_their_upload_first() -> Outcome {
    let device = Deferred::new(1 << 20);
    let (queue, domain) = (Queue::new(device.clone()), Domain::split([4], Arc::new(Drifting(0.into())))?);
    let mut field = Field::<f64, 1>::zeros(&queue, [2], 1)?;
    let mut halos = Halos::new(&domain, &[Halo::of(&mut field, WALLS)])?;
    halos.exchange()?;
    let before = device.tally().uploaded;
    queue.numbered(1)?.lend("dropping", &[], |_| drop(halos))?;
    assert!(device.tally().uploaded > before);
    Ok(())
}
