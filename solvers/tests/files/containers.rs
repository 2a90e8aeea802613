//! Encodings, compression, and what is not a matrix file at all.

use crate::support::{GENERAL, dense, file, gzip, refusal, refused};
use ndarray::array;
use oxsolve_solvers::sparse::files::read_matrix;

#[test]
fn files_as_editors_save_them_are_read() {
    let text = format!("{GENERAL}1 2 2\n1 1 4\n1 2 5\n");
    let (head, tail) = text.as_bytes().split_at(text.len() - 6);
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\n{text}\x1a").into_bytes(),
        text.replace('\n', "\r\r\n").into_bytes(),
        [head, b"% M\xfcller\n", tail].concat(),
        [gzip(&text[..9]), gzip(""), gzip(&text[9..])].concat(),
    ] {
        assert_eq!(dense(bytes), array![[4.0, 5.0]]);
    }
}

#[test]
fn other_formats_are_refused_by_name() {
    let utf16: Vec<u8> = format!("\u{feff}{GENERAL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], &str); 12] = [
        (b"\0\0\0\0\x02\0\0\0", "MATLAB v4"),
        (&utf16[2..], "UTF-16"),
        (&gzip(b"PK\x03\x04"), "gunzip"),
        (b"\x93NUMPY\x01\0", "save_npz"),
        (&gzip(gzip(GENERAL)), "twice"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"BZh91AY&SY", "bunzip2"),
        (b"\xfd7zXZ\0", "unxz"),
        (b"\x28\xb5\x2f\xfd", "unzstd"),
        (b"# Created by Octave 9.2.0\n", "save -v7"),
        (b"<!DOCTYPE html>\n<html>\n", "`<!DOCTYPE html>`"),
        (b"", "empty"),
    ];
    for (bytes, fact) in cases {
        refused(bytes, &[fact]);
    }
}

#[test]
fn damaged_gzip_is_never_a_matrix() {
    let mut rng = fastrand::Rng::with_seed(2);
    let entries: String = (0..30_000).map(|_| format!("1 1 {}\n", rng.f64())).collect();
    let boeing = format!("title\n4 1 1 1 1\nRUA 1 1 1\n(2I2)(1I2)(1F4.1)(1F4.1)\nF 1\n 1 2\n 1\n 4.0\n{entries}");
    for text in [format!("{GENERAL}1 1 30000\n{entries}"), boeing] {
        let whole = gzip(text);
        assert!(read_matrix(file(&whole), 2).is_ok());
        for at in [20, whole.len() / 2, whole.len() - 8, whole.len() - 1] {
            refused(&whole[..at], &["gzip"]);
            let mut changed = whole.clone();
            changed[at] ^= 0x55;
            refused(changed, &["gzip"]);
        }
    }
}

#[test]
fn only_regular_files_are_opened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    refusal(read_matrix(folder.path(), 1), &["directory"]);
    refusal(read_matrix(&path, 1), &["cannot be read"]);
    if cfg!(unix) {
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        refusal(read_matrix(&path, 1), &["pipe"]);
    }
}
