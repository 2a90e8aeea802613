//! Names, encodings, compression, and what is not an atom file at all.

use super::{parsed, refused, text, written};
use crate::support::{gzip, refusal};
use oxsolve_solvers::md::files::{Format, Options, read};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn files_as_editors_save_them_are_read() {
    for text in ["unsorted-images.data", "momenta.extxyz"].map(text) {
        for bytes in [
            format!("\u{feff}{text}\x1a").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
            gzip(utf16(&text, u16::to_be_bytes)),
            [text.as_bytes(), b"\n# M\xfcller\n"].concat(),
        ] {
            assert_eq!(parsed(bytes), parsed(&text));
        }
    }
}

#[test]
fn long_utf16_keeps_characters_that_span_its_pieces() {
    let name = "𝛼".repeat(20);
    for comment in ["", " "] {
        let text = format!("4000\n{comment}\n{}", format!("{name} 0 0 0.5\n").repeat(4000));
        assert_eq!(parsed(utf16(&text, u16::to_le_bytes)), parsed(text));
    }
}

#[test]
fn the_extension_comes_before_the_content() {
    let formats = ["a.LMP", "a.b.extxyz", "a.lammpstrj", "data.melt", "a.xyz.gz"].map(Format::of);
    assert_eq!(formats, [Some(Format::Data), Some(Format::Xyz), Some(Format::Dump), None, None]);
    let folder = tempfile::tempdir().unwrap();
    let saved = |name: &str| {
        std::fs::write(folder.path().join(name), gzip(text("base.data").replace("five atoms", "5"))).unwrap();
        read(folder.path().join(name), &Options::default())
    };
    assert_eq!(saved("a.DATA.gz").unwrap(), parsed(text("base.data")));
    refusal(saved("a.xyz"), &["line 3"]);
    refusal(saved("a.dump"), &["dump"]);
}

#[test]
fn other_formats_are_refused_by_name() {
    refused(written(&parsed(text("base.data")).configuration, Format::Dump), &["dump", "`write_data`"]);
    refused(b"LammpS RestartT\0", &["restart2data"]);
    refused(b"PK\x03\x04", &["zip"]);
    refused(&utf16("5\n", u16::to_le_bytes)[2..], &["UTF-16"]);
    refused("# melt\nunits lj\n", &["line 2", "`units lj`"]);
    refused("", &["empty"]);
}

#[test]
fn a_frame_is_not_trusted_before_its_gzip_checksum() {
    let mut bytes = gzip(text("base.extxyz").repeat(4000));
    assert_eq!(parsed(&bytes).configuration.atoms.len(), 5);
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    refused(bytes, &["gzip"]);
}

#[test]
fn only_regular_files_are_opened() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("a.xyz"), Options::default());
    refusal(read(folder.path(), &options), &["directory"]);
    refusal(read(&path, &options), &["cannot be read"]);
    if cfg!(unix) {
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        refusal(read(&path, &options), &["pipe"]);
    }
}
