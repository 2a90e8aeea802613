//! The tar archives of the SuiteSparse Matrix Collection.

use crate::support::{dense, file, gzip, refusal, refused};
use ndarray::array;
use oxsolve_solvers::sparse::files::{read_header, read_vectors};

const A: &str = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 5\n";
const B: &str = "%%MatrixMarket matrix array real general\n2 1\n0\n7\n";
const BOEING_A: &str = "title\n3 1 1 1\nrsa 2 2 2 0\n(3I2) (2I2) (2F4.1)\n 1 3 3\n 1 2\n 4.0 5.0\n";
const BOEING_B: &str = "title\n3 1 1 1\nrra 2 1 1 0\n(2I2) (1I2) (1F4.1)\n 1 2\n 2\n 7.0\n";

fn tar(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn the_matrix_and_its_b_are_found_among_other_files() {
    for members in [
        &[("k/k_coord.mtx", B), ("k/k.mtx", A), ("k/k_x.mtx", "?"), ("k/k_b.mtx", B)][..],
        &[("group/k_b/k_b_b.mtx", B), ("group/k_b/k_b.mtx", A)],
        &[("k/k.txt", "notes"), ("k/k.rb", BOEING_A), ("k/k_b.rb", B)],
        &[("k/k_b.rb", BOEING_B), ("k/k.rb", BOEING_A)],
    ] {
        for bytes in [tar(members), gzip(tar(members))] {
            assert_eq!(dense(&bytes), array![[4.0, 5.0], [5.0, 0.0]]);
            assert!(read_header(file(&bytes)).unwrap().has_rhs);
            assert_eq!(read_vectors(file(&bytes), 1).unwrap(), array![[0.0], [7.0]]);
        }
    }
    let alone = file(tar(&[("k/k.mtx", A), ("k/k_b_1.mtx", B)]));
    assert!(!read_header(&alone).unwrap().has_rhs);
    refusal(read_vectors(&alone, 1), &["NAME_b.mtx"]);
}

#[test]
fn an_archive_without_one_good_matrix_is_refused() {
    refused(tar(&[("k.mtx", A)]), &["NAME/NAME.mtx", "tar xf"]);
    refused(tar(&[("k/k.mtx", A), ("m/m_b.mtx", B)]), &["ambiguous", "`m/m_b.mtx`"]);
    refused(tar(&[("k/k.mtx", A), ("k/k.rb", BOEING_A)]), &["ambiguous"]);
    refused(tar(&[("k/k.mtx", &A.replace("2 1 5", "3 1 5"))]), &["`k/k.mtx`: line 4", "out of range"]);
}

#[test]
fn an_archive_that_lost_its_end_is_refused() {
    let whole = tar(&[("k/k.mtx", A), ("k/k_b.mtx", B)]);
    for length in [512, 540, 1024, 1100, 2048] {
        refused(&whole[..length], &["cut short"]);
    }
    let packed = gzip(whole);
    refused(&packed[..packed.len() - 1], &["cut short"]);
}

#[test]
fn a_member_past_the_limit_is_refused_before_it_is_unpacked() {
    let mut header = tar::Header::new_gnu();
    header.set_size(1 << 30);
    header.set_cksum();
    refused(gzip(header.as_bytes()), &["may unpack to", "uncompressed"]);
}
