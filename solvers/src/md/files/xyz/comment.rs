//! The comment line of a frame: `key=value` pairs among free text.

use crate::text::Parsed;

/// The keys that mean something here.
const KEYS: [&str; 14] = [
    "Lattice",
    "Origin",
    "high_corner",
    "pbc",
    "Properties",
    "units",
    "dimension",
    "has_bonds",
    "potential",
    "type_masses",
    "type_names",
    "lj_pairs",
    "lj_cutoff",
    "lj_truncation",
];

/// The keys that a line has, with their values.
pub(super) struct Comment(Vec<(&'static str, Vec<u8>)>);

impl Comment {
    pub fn new(line: &[u8]) -> Parsed<Self> {
        let (mut values, mut rest) = (Vec::new(), line.trim_ascii());
        while !rest.is_empty() {
            let (word, after) = if rest[0] == b'"' { enclosed(rest) } else { None }.unwrap_or_else(|| bare(rest));
            rest = after.trim_ascii_start();
            let Some(after) = rest.strip_prefix(b"=").map(<[u8]>::trim_ascii_start) else { continue };
            let known = KEYS.into_iter().find(|name| word.eq_ignore_ascii_case(name.as_bytes()));
            let closed = enclosed(after);
            // After `note=`, the next word may be a key of its own.
            let (value, after) = closed.unwrap_or_else(|| match bare(after) {
                (_, [b'=', ..]) => (&[], after),
                split => split,
            });
            rest = after.trim_ascii_start();
            let Some(key) = known else { continue };
            if closed.is_none() && value.first().is_some_and(|&first| closer(first).is_some()) {
                return Err(format!("the value of `{key}` has no closing quote or bracket; add it"));
            } else if values.iter().any(|&(other, _)| other == key) {
                return Err(format!("`{key}` is given twice; remove one"));
            }
            values.push((key, value.to_vec()));
        }
        let comment = Self(values);
        // A stray quote could hide the box, and the atoms would then pass for a cluster.
        let mentions_lattice = line.windows(8).any(|part| part.eq_ignore_ascii_case(b"lattice="));
        if mentions_lattice && comment.get("Lattice").is_none() {
            return Err("`Lattice=` is inside a quote or another word; check the quotes and spaces before it".into());
        }
        Ok(comment)
    }

    /// The value of one of the [`KEYS`].
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().find(|(other, _)| *other == key).map(|(_, value)| &value[..])
    }

    /// The items of an array, whether it is spelt `"1 2"` or `[[1], [2]]`.
    pub fn items(&self, key: &str) -> Option<Vec<&[u8]>> {
        let items = self.get(key)?.split(|byte| byte.is_ascii_whitespace() || b",[]".contains(byte));
        Some(items.filter(|item| !item.is_empty()).collect())
    }
}

fn closer(opener: u8) -> Option<u8> {
    match opener {
        b'"' | b'\'' => Some(opener),
        b'[' => Some(b']'),
        b'{' => Some(b'}'),
        _ => None,
    }
}

/// What the quote or bracket that starts `text` encloses, and what follows it.
fn enclosed(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let opener = *text.first()?;
    let (closer, mut depth, mut at) = (closer(opener)?, 1, 0);
    while depth > 0 {
        at += 1;
        match *text.get(at)? {
            b'\\' => at += 1,
            byte if byte == closer => depth -= 1,
            byte if byte == opener => depth += 1,
            _ => {}
        }
    }
    Some((&text[1..at], &text[at + 1..]))
}

/// The word that starts `text`, up to a space or `=`, and what follows it.
fn bare(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|&&byte| !byte.is_ascii_whitespace() && byte != b'=').count())
}
