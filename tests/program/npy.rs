//! `.npy` files made and taken apart without the program's own code.

/// A file of format `version`, whose `shape` is a Python tuple.
pub fn file(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let length = (header.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

/// An ordinary file of `f64` values.
pub fn of(shape: &str, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let data: Vec<u8> = values.into_iter().flat_map(f64::to_le_bytes).collect();
    file(1, "<f8", false, shape, &data)
}

/// The header and the data of a version 1 file.
pub fn split(file: &[u8]) -> (&str, &[u8]) {
    assert_eq!(&file[..8], b"\x93NUMPY\x01\x00");
    let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
    (str::from_utf8(header).unwrap(), data)
}

/// The values of a little-endian `f32` or `f64` file.
pub fn values(file: &[u8]) -> Vec<f64> {
    let (header, data) = split(file);
    if header.contains("'<f4'") {
        data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect()
    } else {
        data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect()
    }
}
