//! Randomly damaged files give a result or a tidy refusal.

use crate::boeing::WITH_VECTORS;
use crate::random::Sample;
use crate::support::{file, gzip, refusal};
use oxsolve_solvers::sparse::files::{read_header, read_matrix, read_vectors, read_vectors_header};

#[test]
fn mutations_and_truncations_never_panic() {
    let rng = &mut fastrand::Rng::with_seed(3);
    let pieces =
        ["0", "9", "-", ".", "e", " ", "\n", "\r", "%", "(", ")", "P", "X", "4294967295", "18446744073709551615"];
    for round in 0..12_000 {
        let mut bytes = match round % 5 {
            0 => Sample::coordinate(rng, 5, 4).market(rng).into_bytes(),
            1 => Sample::array(rng, 3).market(rng).into_bytes(),
            2 => Sample::coordinate(rng, 5, 4).boeing(rng).into_bytes(),
            3 => WITH_VECTORS.into(),
            _ => gzip(Sample::coordinate(rng, 5, 4).market(rng)),
        };
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..=bytes.len());
            let span = at..bytes.len().min(at + rng.usize(..3));
            match rng.u8(..8) {
                0 => bytes.truncate(at),
                1 => drop(bytes.splice(span, [rng.u8(..)])),
                2 => drop(bytes.drain(span)),
                _ => drop(bytes.splice(span, pieces[rng.usize(..pieces.len())].bytes())),
            }
        }
        let path = file(&bytes);
        match read_matrix(&path, 2) {
            Ok(matrix) => {
                assert!(matrix.data().iter().all(|value| value.is_finite()));
                assert!(matrix.nnz() as u64 <= read_header(&path).unwrap().entries);
            }
            refused => drop(refusal(refused, &[])),
        }
        // A sparse file may rightly ask for gigabytes of zeros.
        if let Ok(header) = read_vectors_header(&path)
            && header.entries < 1 << 20
            && let Ok(vectors) = read_vectors(&path, 2)
        {
            assert_eq!(vectors.dim(), (header.rows, header.columns));
        }
    }
}
