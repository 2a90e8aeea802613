//! What is refused, and how.

use crate::matrices::{Matrix, grid};
use oxsolve_direct::{Csr, Error, Plan, matching};

#[test]
fn arrays_that_are_no_matrix_are_refused() {
    let cases: [(&[u32], &[u32]); 6] = [
        (&[], &[0, 1]),
        (&[1, 1, 2], &[0, 1]),
        (&[0, 3, 2], &[0, 1]),
        (&[0, 1, 1], &[0, 1]),
        (&[0, 1, 2], &[0, 2]),
        (&[0, 2, 2], &[1, 1]),
    ];
    for (offsets, columns) in cases {
        let a = Csr { offsets, columns, values: &[1.0, 1.0] };
        assert_eq!((Plan::new(a, false).err(), matching(a).err()), (Some(Error::Malformed), Some(Error::Malformed)));
    }
}

#[test]
fn an_entry_that_is_not_finite_is_named() {
    let a = Matrix::new(3, [(0, 0, 1.0), (2, 1, f64::NAN)]);
    assert_eq!(Plan::new(a.csr(), true).err(), Some(Error::NotFinite { row: 2, column: 1 }));
}

#[test]
fn another_pattern_is_refused() {
    let [a, b] = [(3, 4), (4, 3)].map(|(width, height)| Matrix::new(12, grid(width, height, 4.0, 0.0)));
    assert_eq!(Plan::new(a.csr(), true).unwrap().factorise(b.csr(), u64::MAX).err(), Some(Error::OtherPattern));
}

#[test]
fn the_planned_memory_is_enough_and_less_is_refused() {
    let a = Matrix::new(400, grid(20, 20, 4.0, 0.0));
    for is_symmetric in [true, false] {
        let mut plan = Plan::new(a.csr(), is_symmetric).unwrap();
        let bytes = plan.bytes();
        assert!(bytes > 8 * plan.entries() && plan.factorise(a.csr(), bytes).is_ok());
        assert_eq!(plan.factorise(a.csr(), bytes - 1).err(), Some(Error::TooLarge { bytes, most_bytes: bytes - 1 }));
    }
}
