//! Telling JSON from other text by how a file starts, and JSON Lines from one JSON document.

use serde::de::IgnoredAny;

pub(super) const WRITE_LINES: &str = "a table in JSON has an object on each line, as pandas' \
    `to_json(OUT, orient=\"records\", lines=True)` writes it";
pub(super) const NODE_LINK: &str = "the file is a graph in node-link JSON, and not a table; load it \
    with Python's `json`, and save `pandas.DataFrame(graph[KEY])` as CSV for its nodes and for its \
    links or edges";

/// Whether a file that begins with `start` is JSON Lines. Other JSON is an error.
pub(in crate::tables) fn recognises(start: &[u8]) -> Result<bool, String> {
    let start = without_comments(start);
    if !matches!(start.first(), Some(b'{' | b'[')) {
        return Ok(false);
    }
    let mut values = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>();
    let first_value = match values.next() {
        Some(Ok(_)) => {
            let (value, rest) = start.split_at(values.byte_offset());
            let rest_of_line = rest.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
            // Something else on the line makes it a cell, such as `[1, 2]`, of a table in text.
            if !matches!(rest_of_line.trim_ascii(), [] | [b','] | [b'{', ..]) {
                return Ok(false);
            }
            value
        }
        // The value goes on beyond the part of the file that is looked at.
        Some(Err(error)) if error.is_eof() => start,
        // It is meant to be JSON, so the reader will say what is wrong with it.
        _ if starts_with_a_key(start) => start.split(|&it| it == b'\n').next().unwrap_or(start),
        _ => return Ok(false),
    };
    let has = |text: &str| memchr::memmem::find(first_value, text.as_bytes()).is_some();
    if has("\"multigraph\"") && has("\"nodes\"") {
        Err(NODE_LINK.into())
    } else if start[0] == b'[' {
        Err(format!("the file starts with a JSON array, and is not JSON Lines; {WRITE_LINES}"))
    } else if first_value.trim_ascii_end().contains(&b'\n') {
        Err(format!("the file is a JSON document, and not JSON Lines; {WRITE_LINES}"))
    } else {
        Ok(true)
    }
}

/// Tables in text may have comments above them, and JSON below some must not be taken for one.
fn without_comments(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_start();
        match memchr::memchr(b'\n', text) {
            Some(end) if text.starts_with(b"#") => text = &text[end..],
            _ => return text,
        }
    }
}

/// Whether `text` starts as `{"key":` or `[{"key":` does, or as Python prints a dictionary.
fn starts_with_a_key(text: &[u8]) -> bool {
    let object = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    let Some(inside) = object.strip_prefix(b"{") else { return false };
    let [quote @ (b'"' | b'\''), key_and_rest @ ..] = inside.trim_ascii_start() else {
        return false;
    };
    let key_length = memchr::memchr(*quote, key_and_rest);
    key_length.is_some_and(|it| key_and_rest[it + 1..].trim_ascii_start().starts_with(b":"))
}
