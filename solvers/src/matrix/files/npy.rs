//! The header of NumPy's `.npy` format, versions 1 to 3.
//!
//! It is a Python dictionary of three keys. It is read by hand because a general parser of Python literals
//! recurses, and a damaged file could exhaust the stack.

pub use super::element::Element;
use crate::text::quote;
use std::io::{self, Read};

/// How every file starts.
pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// A plain array's header is about a hundred bytes.
const MAX_HEADER_BYTES: u32 = 1 << 16;

/// What a header says.
pub struct Header {
    /// NumPy's name for the type of the values, such as `<f8`.
    pub type_code: String,
    /// Whether the first index changes fastest.
    pub fortran_order: bool,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Where the values start in the file.
    pub data_offset: u64,
}

impl Header {
    /// Reads the header at the start of `file`. The error is a message for the user.
    pub fn read(file: &mut impl Read) -> Result<Self, String> {
        let mut fill = |buffer: &mut [u8]| {
            file.read_exact(buffer).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => damaged("the file ends inside its header"),
                _ => format!("cannot read it: {error}"),
            })
        };
        let mut start = [0; 8];
        fill(&mut start)?;
        let [magic @ .., major, minor] = start;
        if &magic != MAGIC {
            return Err("not a .npy file; write it with numpy.save, or name a text file .csv".into());
        }
        let length_bytes = match major {
            1 => 2,
            2 | 3 => 4,
            _ => return Err(damaged(&format!("format version {major}.{minor} is unknown"))),
        };
        let mut length = [0; 4];
        fill(&mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(damaged(&format!("the header claims to be {length} bytes long")));
        }
        let mut dictionary = vec![0; length as usize];
        fill(&mut dictionary)?;
        let data_offset = (start.len() + length_bytes + dictionary.len()) as u64;
        Self::parse(&String::from_utf8_lossy(&dictionary), data_offset)
    }

    /// How the values are stored, if they are real numbers. The error is a message for the user.
    pub fn element(&self) -> Result<Element, String> {
        let element = self.type_code.split_at_checked(1).and_then(|(order, kind)| match order {
            "<" | ">" => Element::new(kind, order == ">"),
            "=" | "|" => Element::new(kind, cfg!(target_endian = "big")),
            _ => None,
        });
        element.ok_or_else(|| {
            let code = quote(self.type_code.as_bytes());
            format!("its type is {code}, not a float, an integer or bool; convert it with .astype(float)")
        })
    }

    fn parse(dictionary: &str, data_offset: u64) -> Result<Self, String> {
        let dictionary = dictionary.replace('"', "'").replace(char::is_whitespace, "");
        let after = |key: &str| Some(dictionary.split_once(&format!("'{key}':"))?.1);
        let between = |key, open, close| Some(after(key)?.strip_prefix(open)?.split_once(close)?.0);
        let unreadable = |key| damaged(&format!("the header has no readable `{key}`"));

        let is_record = after("descr").is_some_and(|descr| descr.starts_with('['));
        let type_code = if is_record { Some("record") } else { between("descr", '\'', '\'') };
        let type_code = type_code.ok_or_else(|| unreadable("descr"))?.to_owned();
        let fortran_order = match after("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => return Err(unreadable("fortran_order")),
        };
        // Python 2 wrote long integers as `3L`.
        let parse_length = |length: &str| length.trim_end_matches('L').parse().ok();
        let shape = between("shape", '(', ')')
            .and_then(|lengths| lengths.split_terminator(',').map(parse_length).collect())
            .ok_or_else(|| unreadable("shape"))?;
        Ok(Self { type_code, fortran_order, shape, data_offset })
    }
}

/// The message for a file that NumPy cannot have written.
pub fn damaged(cause: &str) -> String {
    format!("{cause}; copy it again, or write it again with numpy.save")
}
