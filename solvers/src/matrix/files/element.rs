//! The types of number that binary files hold, and their conversion to `f64`.

/// How one value is stored.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// Its size.
    pub bytes: usize,
    /// Converts as many stored values as there are slots.
    pub decode: fn(&[u8], &mut [f64]),
}

impl Element {
    /// `kind` is NumPy's letter and size, such as `f8`.
    pub(super) fn new(kind: &str, big_endian: bool) -> Option<Self> {
        macro_rules! element {
            ($stored:ty) => {
                element!($stored, |value| value as f64)
            };
            ($stored:ty, $convert:expr) => {
                if big_endian {
                    element!($stored, $convert, from_be_bytes)
                } else {
                    element!($stored, $convert, from_le_bytes)
                }
            };
            ($stored:ty, $convert:expr, $from_bytes:ident) => {
                Self {
                    bytes: size_of::<$stored>(),
                    decode: |bytes, values| {
                        let convert: fn($stored) -> f64 = $convert;
                        for (value, stored) in values.iter_mut().zip(bytes.as_chunks().0) {
                            *value = convert(<$stored>::$from_bytes(*stored));
                        }
                    },
                }
            };
        }
        Some(match kind {
            "f2" => element!(u16, half),
            "f4" => element!(f32),
            "f8" => element!(f64),
            "f16" => element!(u128, long_double),
            "i1" => element!(i8),
            "i2" => element!(i16),
            "i4" => element!(i32),
            "i8" => element!(i64),
            "u1" => element!(u8),
            "u2" => element!(u16),
            "u4" => element!(u32),
            "u8" => element!(u64),
            "b1" => element!(u8, |value| f64::from(value != 0)),
            _ => return None,
        })
    }
}

fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let size = match exponent {
        0 => fraction * power_of_two(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * power_of_two(exponent - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

/// A file does not say which long double it holds. As in NumPy, it is this machine's: 80 bits on x86, or else 128.
fn long_double(bits: u128) -> f64 {
    let (top, significand) = if cfg!(target_arch = "x86_64") {
        ((bits >> 64) as u16, bits as u64 as f64 * power_of_two(-63))
    } else {
        ((bits >> 112) as u16, (bits & ((1 << 112) - 1) | 1 << 112) as f64 * power_of_two(-112))
    };
    let size = match i32::from(top & 0x7fff) - 16383 {
        16384 if significand != 1.0 => f64::NAN,
        1024.. => f64::INFINITY,
        ..-1100 => 0.0,
        // In two steps, since the power alone may be subnormal.
        exponent => significand * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2),
    };
    if top >> 15 == 1 { -size } else { size }
}

/// Exact, which `powi` need not be.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}
