//! `[&T; N]`, `[&mut T; N]` and `[Near<T, D, R>; N]`: the same of each of several arrays.

use super::{Argument, Bind, Input, Output};
use crate::lang::ops::from_fn;
use crate::lang::{Near, Plain};
use crate::launch::{Binding, Effect, Launch, Params, Passing, Reach, Role};
use std::marker::PhantomData;

const NO_FIELDS: Passing =
    Passing { member: "ox::NoFields<$T>", bytes: |binding| binding.value.clone(), argument: "$arg" };

/// An array of parameters: takes an array of their arguments, or a reference to an array of fields.
pub struct Each<P, const N: usize>(PhantomData<P>);

/// A kind of parameter that an array of fields can hold.
pub trait Member {
    type Element: Plain;
}

impl<T: Plain> Member for Input<T> {
    type Element = T;
}

impl<T: Plain> Member for Output<T> {
    type Element = T;
}

impl<T: Plain, const D: usize, const R: usize> Member for Near<T, D, R> {
    type Element = T;
}

/// An empty array touches no memory. It is bound as a value, since a GPU's body still needs an argument of its type.
fn no_fields<T: Plain>() -> Binding {
    let role =
        Role { reach: Reach::Value { alignment: align_of::<T>() }, effect: Effect::Read, on_gpu: Some(&NO_FIELDS) };
    Binding { value: vec![0; size_of::<T>()], ..Binding::new::<T>(role, None) }
}

#[diagnostic::do_not_recommend]
impl<'host, P: Member, A: Argument<'host, P>, const N: usize> Argument<'host, Each<P, N>> for [A; N] {}

impl<P: Member, A: Bind<P>, const N: usize> Bind<Each<P, N>> for [A; N] {
    fn bind(self, into: &mut Vec<Binding>) {
        into.extend((N == 0).then(no_fields::<P::Element>));
        for (place, argument) in self.into_iter().enumerate() {
            argument.bind(into);
            into.last_mut().into_iter().for_each(|binding| binding.member = Some([place, N]));
        }
    }
}

/// Lets a reference to an array of arguments stand for an array of references.
macro_rules! borrowed {
    ($each:ident $($mutable:tt)?) => {
        #[diagnostic::do_not_recommend]
        impl<'host, 'a, P: Member, A, const N: usize> Argument<'host, Each<P, N>> for &'a $($mutable)? [A; N]
        where
            &'a $($mutable)? A: Argument<'host, P>,
        {
        }

        impl<'a, P: Member, A, const N: usize> Bind<Each<P, N>> for &'a $($mutable)? [A; N]
        where
            &'a $($mutable)? A: Bind<P>,
        {
            fn bind(self, into: &mut Vec<Binding>) {
                Bind::<Each<P, N>>::bind(self.$each(), into);
            }
        }
    };
}

borrowed!(each_ref);
borrowed!(each_mut mut);

impl<P: Params, const N: usize> Params for Each<P, N> {
    const BINDINGS: usize = if N == 0 { 1 } else { N };

    type Values<'a> = [P::Values<'a>; N];
    type Cursor = [P::Cursor; N];
    type Block<const W: usize> = [P::Block<W>; N];
    type Totals<const W: usize> = [P::Totals<W>; N];

    #[inline(always)]
    unsafe fn open(launch: &Launch, bindings: &[Binding]) -> Self::Cursor {
        // SAFETY: the caller's promise covers each.
        from_fn(|place| unsafe { P::open(launch, &bindings[place..]) })
    }

    #[inline(always)]
    fn seek(cursors: Self::Cursor, by: [usize; 3]) -> Self::Cursor {
        from_fn(|place| P::seek(cursors[place], by))
    }

    #[inline(always)]
    fn totals<const W: usize>() -> Self::Totals<W> {
        from_fn(|_| P::totals())
    }

    #[inline(always)]
    unsafe fn load<const W: usize, const DENSE: bool>(rows: &Self::Cursor, x: usize) -> Self::Block<W> {
        // SAFETY: the caller's promise covers each.
        from_fn(
            #[inline(always)]
            |place| unsafe { P::load::<W, DENSE>(&rows[place], x) },
        )
    }

    #[inline(always)]
    unsafe fn values<'a, const W: usize, const DENSE: bool>(
        rows: &'a Self::Cursor,
        blocks: &'a mut Self::Block<W>,
        totals: &'a mut Self::Totals<W>,
        x: usize,
        lane: usize,
    ) -> Self::Values<'a> {
        let (blocks, totals) = (blocks.as_mut_ptr(), totals.as_mut_ptr());
        // SAFETY: the caller's promise covers each, and each place is borrowed once.
        from_fn(
            #[inline(always)]
            |place| unsafe {
                P::values::<W, DENSE>(&rows[place], &mut *blocks.add(place), &mut *totals.add(place), x, lane)
            },
        )
    }

    #[inline(always)]
    unsafe fn store<const W: usize, const DENSE: bool>(rows: &Self::Cursor, blocks: Self::Block<W>, x: usize) {
        let blocks = std::mem::ManuallyDrop::new(blocks);
        for place in 0..N {
            // SAFETY: the caller's promise covers each, and each block is moved out once.
            unsafe { P::store::<W, DENSE>(&rows[place], (&raw const blocks[place]).read(), x) };
        }
    }
}
