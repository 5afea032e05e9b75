//! A text file as blocks of whole lines in UTF-8, however it was compressed and encoded.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use graphmill_base::Size;

use super::foreign;
use super::unpacked::{BUFFER_BYTES, Packing, Progress, Stream, Unpacked};
use crate::{Result, invalid};

pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
const BLOCK_BYTES: u64 = 4 << 20;

pub(crate) struct Lines {
    pub path: PathBuf,
    text: Stream,
    packing: Packing,
    progress: Progress,
    /// Whether the user has named an encoding, under which a wrong byte is replaced and not kept.
    is_decoded: bool,
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// Cuts `text` between lines, into pieces of a little over `piece_bytes` that are parsed at once.
pub(crate) fn pieces_of(text: &[u8], piece_bytes: usize) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let least = start + piece_bytes;
        let newline = text.get(least..).and_then(|rest| memchr::memchr(b'\n', rest));
        let end = newline.map_or(text.len(), |at| least + at + 1);
        pieces.push(start..end);
        start = end;
    }
    pieces
}

impl Lines {
    /// Opens a file for which the user has no option to name an encoding.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        Self::open_advising(path, encoding, "save it as UTF-8")
    }

    /// A byte-order mark overrides `encoding`. `advice` says what to do about UTF-16 without one.
    pub fn open_advising(
        path: &Path,
        encoding: Option<&'static Encoding>,
        advice: &str,
    ) -> Result<Self> {
        let mut unpacked = Unpacked::open(path)?;
        foreign::refuse_binary(path, unpacked.peek(path)?)?;
        let Unpacked { bytes, packing, progress } = unpacked;
        // UTF-8 passes through unchecked, so that its readers can name the line that is not valid.
        let mut decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(encoding.is_none())
            .build(bytes);

        let mut start = Vec::new();
        let read = decoded.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start);
        read.map_err(|error| packing.read_error(path, error))?;
        foreign::refuse_markup(path, &start)?;
        if start.iter().take(1024).any(|&byte| byte == 0) {
            let problem =
                "the file is binary, and not text, or it is UTF-16 with no byte-order mark";
            return Err(invalid(path, format!("{problem}; in that case, {advice}")));
        }
        let rest = BufReader::with_capacity(BUFFER_BYTES, decoded);
        let text = Box::new(Cursor::new(start).chain(rest));
        Ok(Self { path: path.into(), text, packing, progress, is_decoded: encoding.is_some() })
    }

    /// Bytes of the file read so far, and in all.
    pub fn progress(&self) -> (u64, u64) {
        self.progress.get()
    }

    /// The start of what is left, without reading it.
    pub fn peek(&mut self) -> &[u8] {
        self.text.fill_buf().unwrap_or_default()
    }

    /// Appends whole lines to `block`, each ending in `\n`. Returns false at the end of the file.
    pub fn next_block(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        let start = block.len();
        let mut fill = || -> io::Result<(u8, usize)> {
            self.text.by_ref().take(BLOCK_BYTES).read_to_end(block)?;
            // Old spreadsheets end lines with a carriage return alone.
            let has = |byte| memchr::memchr(byte, &block[start..]).is_some();
            let end = if !has(b'\n') && has(b'\r') { b'\r' } else { b'\n' };
            Ok((end, self.text.by_ref().take(MAX_LINE_BYTES as u64).read_until(end, block)?))
        };
        let (end, rest) = fill().map_err(|error| self.packing.read_error(&self.path, error))?;
        if rest == MAX_LINE_BYTES {
            let limit = Size(MAX_LINE_BYTES as u64);
            return Err(invalid(&self.path, format!("a line is longer than the limit of {limit}")));
        }
        if self.is_decoded && memchr::memmem::find(&block[start..], "\u{fffd}".as_bytes()).is_some()
        {
            let problem = "the text is not all in the encoding that is given, or in the one that \
                           its byte-order mark names; save it again as UTF-8";
            return Err(invalid(&self.path, problem));
        }
        if end == b'\r' {
            block[start..].iter_mut().filter(|it| **it == b'\r').for_each(|it| *it = b'\n');
        }
        if block.len() > start && block.last() != Some(&b'\n') {
            block.push(b'\n');
        }
        Ok(block.len() > start)
    }

    /// What is left, as a stream.
    pub fn into_reader(self) -> impl BufRead {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::pieces_of;

    #[test]
    fn pieces_are_whole_lines_and_leave_nothing_out() {
        assert_eq!(pieces_of(b"a\nbb\ncccc\nd", 2), [0..5, 5..10, 10..11]);
        assert_eq!(pieces_of(b"aa\nbb\n", 2), [0..3, 3..6]);
        assert!(pieces_of(b"", 2).is_empty());
    }
}
