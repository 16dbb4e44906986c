//! Limits the number of values in a JSON text. A limit on bytes is not enough, since `0,` grows 40-fold when parsed.

use memchr::memchr2;

const MAX_VALUES: usize = 100_000;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it holds more than the limit of {MAX_VALUES} JSON values")]
pub struct TooManyValues;

/// Counts the values of one JSON text without parsing it. The text may be fed in pieces.
#[derive(Default)]
pub struct Meter {
    values: usize,
    in_string: bool,
    escaped: bool,
}

impl Meter {
    pub fn feed(&mut self, mut piece: &[u8]) -> Result<(), TooManyValues> {
        loop {
            if self.in_string && !self.escaped {
                piece = &piece[memchr2(b'"', b'\\', piece).unwrap_or(piece.len())..];
            }
            let Some(&byte) = piece.split_off_first() else { return Ok(()) };
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b',' | b'[' | b'{' if self.values == MAX_VALUES => return Err(TooManyValues),
                b',' | b'[' | b'{' => self.values += 1,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_nothing_inside_strings_wherever_the_text_is_split() {
        let text = br#"{"a,\"[": ["\\", "{,", 0]}"#;
        for at in 0..text.len() {
            let mut meter = Meter::default();
            assert_eq!((meter.feed(&text[..at]), meter.feed(&text[at..]), meter.values), (Ok(()), Ok(()), 4));
        }
    }
}
