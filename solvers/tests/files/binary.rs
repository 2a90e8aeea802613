//! SciPy, PETSc and MATLAB files. `tests/fixtures/binary-matrices/make.py` says what the fixtures hold.

use crate::support::{GENERAL, Matrix, bits, dense, file, read, refusal, refused};
use flate2::{Compression, write::ZlibEncoder};
use ndarray::{Array2, array};
use oxsolve_solvers::sparse::files::{read_header, read_matrix, read_vectors, read_vectors_header};
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/binary-matrices")
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(name)).unwrap()
}

/// The fixtures whose names start in one of these ways.
fn fixtures(starts: &[&str]) -> Vec<String> {
    let names = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| starts.iter().any(|start| name.starts_with(start))).collect();
    names.sort();
    assert!(names.len() >= starts.len());
    names
}

fn a() -> Matrix {
    let entries = "1 1 4\n1 2 0.1\n2 1 -1\n2 2 5\n3 2 -2\n3 3 6\n3 4 0.3333333333333333\n4 1 7\n4 4 8\n";
    read(file(format!("{GENERAL}4 4 9\n{entries}")), 1)
}

#[track_caller]
fn vectors(path: impl AsRef<Path>) -> Array2<f64> {
    let (header, vectors) = (read_vectors_header(&path).unwrap(), read_vectors(&path, 2).unwrap());
    assert!(vectors.dim() == (header.rows, header.columns) && vectors.t().is_standard_layout());
    vectors
}

#[test]
fn every_format_gives_the_bits_of_matrix_market() {
    // That file's long doubles are x86's.
    let is_readable = |name: &String| cfg!(target_arch = "x86_64") || name != "a-long.npz";
    for name in fixtures(&["a-", "ab-", "system-"]).into_iter().filter(is_readable) {
        let path = folder().join(&name);
        assert_eq!(bits(&read(&path, 2)), bits(&a()), "{name}");
        assert_eq!(read_header(&path).unwrap().has_rhs, !name.starts_with("a-"), "{name}");
    }
    for name in fixtures(&["pattern."]) {
        assert_eq!(read(folder().join(name), 1), a().map(|_| 1.0));
    }
}

#[test]
fn vectors_are_read_alone_or_beside_their_matrix() {
    for name in fixtures(&["b-", "ab-", "a-sparse.mat"]) {
        assert_eq!(vectors(folder().join(&name)), array![[1.0, 0.5], [2.0, 0.0], [3.0, -0.7], [4.0, 9.0]], "{name}");
    }
    for name in fixtures(&["column-", "system-"]) {
        assert_eq!(vectors(folder().join(&name)), array![[1.0], [2.0], [3.0], [4.0]], "{name}");
    }
}

#[test]
fn the_stored_zeros_of_a_suitesparse_problem_are_kept() {
    let mut expected = bits(&a());
    expected.insert(2, (0, 3, 0));
    assert_eq!(bits(&read(folder().join("zeros.mat"), 1)), expected);
    refusal(read_vectors(folder().join("zeros.mat"), 1), &["no `b`"]);
}

fn element(kind: u32, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&kind.to_be_bytes(), &(data.len() as u32).to_be_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

fn integers(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

/// What a variable `A` of a big-endian MAT-file holds.
fn variable(flags: i32, shape: [i32; 2], data: &[u8]) -> Vec<u8> {
    [&element(6, &integers(&[flags, 0])), &element(5, &integers(&shape)), &b"\0\x01\0\x01A\0\0\0"[..], data].concat()
}

fn mat_file(variables: &[u8]) -> Vec<u8> {
    [&[b' '; 124][..], b"\x01\0MI", variables].concat()
}

fn compressed(variable: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(variable).unwrap();
    let packed = encoder.finish().unwrap();
    [integers(&[15, packed.len() as i32]), packed].concat()
}

#[test]
fn big_endian_and_narrowed_matlab_values_are_read() {
    let narrowed = element(14, &variable(6, [2, 2], &element(3, &[0, 1, 0xff, 0xfe, 1, 0, 0, 0])));
    for variable in [compressed(&narrowed), narrowed] {
        assert_eq!(dense(mat_file(&variable)), array![[1.0, 256.0], [-2.0, 0.0]]);
    }
    let logical = [element(5, &integers(&[1, 0, -7])), element(5, &integers(&[0, 1, 2])), element(9, &[1, 1, 0])];
    assert_eq!(
        dense(mat_file(&element(14, &variable(0x205, [2, 2], &logical.concat())))),
        array![[0.0, 1.0], [1.0, 0.0]]
    );
}

/// Of arrays of 64-bit integers, each with its name, its shape and its values.
fn npz(format: &str, arrays: &[(&str, &str, &[i64])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, code: &str, shape: &str, data: &[u8]| {
        let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}");
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&[b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()).unwrap();
    };
    add("format", "|S3", "", format.as_bytes());
    for (name, shape, values) in arrays {
        add(name, "<i8", shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
    }
    zip.finish().unwrap().into_inner()
}

fn csr(shape: &[i64], pointers: &[i64], indices: &[i64]) -> Vec<u8> {
    let length = format!("{},", pointers.len());
    npz(
        "csr",
        &[("shape", "2,", shape), ("indptr", &length, pointers), ("indices", "2,", indices), ("data", "2,", &[3, 4])],
    )
}

#[test]
fn arrays_that_contradict_each_other_are_refused() {
    assert_eq!(dense(csr(&[2, 2], &[0, 1, 2], &[1, 0])), array![[0.0, 3.0], [4.0, 0.0]]);
    refused(csr(&[2, 2], &[0, 1, 2], &[2, 0]), &["row 1, column 3", "out of range"]);
    refused(csr(&[2, 2], &[0, 1, 2], &[-1, 0]), &["index is -1"]);
    refused(csr(&[2, 2], &[0, 2], &[1, 0]), &["2 pointers for 2"]);
    for pointers in [[1, 1, 2], [0, 2, 1], [0, 1, 3]] {
        refused(csr(&[2, 2], &pointers, &[1, 0]), &["pointers"]);
    }
    let square = ("shape", "2,", &[2, 2][..]);
    refused(npz("coo", &[square, ("row", "1,", &[0]), ("col", "0,", &[]), ("data", "1,", &[1])]), &["0 columns"]);
    refused(npz("bsr", &[square, ("data", "1,0,2", &[])]), &["do not tile"]);
    refused(npz("dia", &[square, ("offsets", "0,", &[]), ("data", "1,2", &[1, 2])]), &["0 offsets"]);
    refused(npz("lil", &[square, ("data", "0,", &[])]), &["`lil`", "csr"]);
}

#[test]
fn what_is_not_one_real_matrix_is_refused_by_name() {
    for name in fixtures(&["bad-complex.npz", "bad-complex.mat", "bad-complex.petsc"]) {
        refused(bytes(&name), &["complex"]);
    }
    refused(bytes("bad-nan.npz"), &["row 1, column 1", "NaN"]);
    refused(bytes("bad-ambiguous.mat"), &["`K` (4 x 4)", "`M`", "name that one `A`"]);
    refused(bytes("b-fortran.npz"), &["no square matrix", "`load` (4 x 2)"]);
    refused(bytes("springs-rhs.petsc"), &["no matrix"]);
    refused(bytes("a-32.petsc").repeat(2), &["several square matrices"]);
    refused([&[b' '; 124][..], b"\0\x02IM"].concat(), &["v7.3", "save -v7"]);
    refused(integers(&[1_211_216, 1, 1, 1, 1, 0, 0x3f80_0000]), &["single precision"]);
}

#[test]
fn absurd_sizes_are_refused_from_the_header() {
    let bomb = [integers(&[14, i32::MAX]), variable(6, [40_000; 2], &integers(&[2, 1_600_000_000]))].concat();
    for (bytes, fact) in [
        (mat_file(&compressed(&bomb)), "uncompressed"),
        (npz("coo", &[("shape", "2,", &[2, 2]), ("data", "100000000,", &[])]), "uncompressed"),
        (csr(&[4_000_000_000; 2], &[0], &[0, 0]), "nearly all would be empty"),
        (csr(&[1 << 40; 2], &[0], &[0, 0]), "limit"),
        (integers(&[1_211_216, i32::MAX, i32::MAX, -1]), "16 bytes"),
    ] {
        refusal(read_header(file(bytes)), &[fact]);
    }
}

#[test]
fn a_file_that_is_cut_short_is_never_another_matrix() {
    let mut rng = fastrand::Rng::with_seed(5);
    for name in fixtures(&["a-", "ab-", "system-", "springs.tar.gz"]) {
        let whole = bytes(&name);
        let expected = read(file(&whole), 1);
        for length in (0..40).map(|_| rng.usize(..whole.len())).chain([whole.len() - 1]) {
            match read_matrix(file(&whole[..length]), 1) {
                // Cut between two variables, a file is whole.
                Ok(matrix) => assert!(matrix == expected || name == "ab-dense.mat", "{name} at {length}"),
                cut => drop(refusal(cut, &[])),
            }
        }
    }
}

#[test]
fn corruption_gives_a_tidy_refusal_or_escapes_only_where_no_checksum_is() {
    let mut rng = fastrand::Rng::with_seed(6);
    for name in fixtures(&["a-", "ab-", "b-", "column-", "system-", "zeros", "pattern", "springs.tar.gz"]) {
        let whole = bytes(&name);
        let is_checked =
            name.starts_with("a-") && name.ends_with(".npz") || name.contains("problem") || name.ends_with(".gz");
        let expected = is_checked.then(|| read(file(&whole), 1));
        for _ in 0..200 {
            let mut changed = whole.clone();
            for _ in 0..rng.u8(1..3) {
                changed[rng.usize(..whole.len())] = [0, 1, 0x7f, 0xff, rng.u8(..)][rng.usize(..5)];
            }
            let path = file(changed);
            match read_matrix(&path, 1) {
                Ok(matrix) => {
                    assert!(matrix.data().iter().all(|value| value.is_finite()), "{name}");
                    assert!(expected.as_ref().is_none_or(|expected| matrix == *expected), "{name}");
                }
                damaged => drop(refusal(damaged, &[])),
            }
            // A sparse file may rightly ask for gigabytes of zeros.
            if let Ok(header) = read_vectors_header(&path)
                && header.entries < 1 << 20
                && let Ok(vectors) = read_vectors(&path, 1)
            {
                assert_eq!(vectors.dim(), (header.rows, header.columns), "{name}");
            }
        }
    }
}
