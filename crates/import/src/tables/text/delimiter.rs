//! What stands between the cells of a line.
//!
//! Lines are cut at single bytes. A longer delimiter, such as `::`, is first replaced with a byte
//! that text has no other use for, and is put back wherever it turns out not to end a cell.

use std::borrow::Cow;

use crate::{Error, Result, shown};

/// Stands for any run of blanks.
pub(super) const BLANKS: u8 = b' ';
/// ASCII's unit separator.
const STAND_IN: u8 = 0x1f;
const MAX_BYTES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(in crate::tables) struct Delimiter {
    /// Where lines are cut.
    pub byte: u8,
    /// What that byte stands in for.
    pub long: Option<LongDelimiter>,
}

/// A delimiter of several bytes.
#[derive(Clone, Copy, Debug)]
pub(in crate::tables) struct LongDelimiter {
    bytes: [u8; MAX_BYTES],
    length: usize,
}

impl LongDelimiter {
    pub(super) fn text(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).expect("it was made from text")
    }

    /// Replaces it with its stand-in throughout `lines`.
    pub(super) fn shorten_in(&self, lines: &[u8]) -> Result<Vec<u8>, String> {
        if lines.contains(&STAND_IN) {
            return Err(format!(
                "the file holds the control character 0x1f, which rules out a delimiter as long as {}",
                shown(self.text())
            ));
        }
        let mut shortened = Vec::with_capacity(lines.len());
        let mut copied = 0;
        for found in memchr::memmem::find_iter(lines, self.text()) {
            shortened.extend_from_slice(&lines[copied..found]);
            shortened.push(STAND_IN);
            copied = found + self.length;
        }
        shortened.extend_from_slice(&lines[copied..]);
        Ok(shortened)
    }
}

impl Delimiter {
    pub(super) fn of(byte: u8) -> Self {
        Self { byte, long: None }
    }

    /// The delimiter that a user has given as `text`.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let length = text.len();
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Self::of(b'\t')),
            b"space" => Ok(Self::of(BLANKS)),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self::of(byte)),
            // Letters are more likely a name, such as "comma", than what the file has.
            given
                if (2..=MAX_BYTES).contains(&length)
                    && !given
                        .iter()
                        .any(|it| it.is_ascii_alphanumeric() || b"\"\r\n".contains(it)) =>
            {
                let mut bytes = [0; MAX_BYTES];
                bytes[..length].copy_from_slice(given);
                Ok(Self { byte: STAND_IN, long: Some(LongDelimiter { bytes, length }) })
            }
            _ => Err(Error::Usage(format!(
                "the delimiter is one character, tab, space, or up to {MAX_BYTES} marks such as \
                 \"::\", not {}",
                shown(text)
            ))),
        }
    }

    /// `text` as it is in the file.
    pub(super) fn restore<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.long {
            Some(long) => text.replace(char::from(STAND_IN), long.text()).into(),
            None => text.into(),
        }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        match (self.byte, &self.long) {
            (_, Some(long)) => shown(long.text()),
            (b',', _) => "commas".into(),
            (b';', _) => "semicolons".into(),
            (b'\t', _) => "tabs".into(),
            (BLANKS, _) => "blanks".into(),
            (other, _) => format!("{:?}", char::from(other)),
        }
    }
}
