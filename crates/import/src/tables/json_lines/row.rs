//! One line of JSON into named values.

use std::borrow::Cow;

use graphmill_base::Size;
use serde_json::{Map, Value};

use super::recognise::WRITE_LINES;

/// A parsed line takes tens of times the room of its text.
const MAX_ROW_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 1024;

pub(super) struct Row(Map<String, Value>);

impl Row {
    pub fn parse(line: &str) -> Result<Self, String> {
        if line.len() > MAX_ROW_BYTES {
            let limit = Size(MAX_ROW_BYTES as u64);
            return Err(format!("the line is longer than the limit of {limit}; {WRITE_LINES}"));
        }
        match serde_json::from_str(&with_exact_numbers(line)) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(format!("the line is not an object; {WRITE_LINES}")),
            Err(error) => {
                // The library counts lines within the one that it was given.
                let problem = error.to_string().replace("at line 1 column", "at column");
                Err(format!("not valid JSON: {problem}; {WRITE_LINES}"))
            }
        }
    }

    /// Gives `take` each value that is not an object, under a name such as `parent.child`.
    pub fn each_value(
        &self,
        mut take: impl FnMut(&str, &Value) -> Result<(), String>,
    ) -> Result<(), String> {
        walk(&self.0, &mut String::new(), &mut take)
    }
}

/// `name` holds the names of the objects around `fields`, each with its dot.
fn walk(
    fields: &Map<String, Value>,
    name: &mut String,
    take: &mut impl FnMut(&str, &Value) -> Result<(), String>,
) -> Result<(), String> {
    let parents = name.len();
    for (key, value) in fields {
        name.push_str(key);
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("a key is longer than the limit of {MAX_NAME_BYTES} bytes"));
        }
        match value {
            Value::Object(children) => {
                name.push('.');
                walk(children, name, take)?;
            }
            _ => take(name, value)?,
        }
        name.truncate(parents);
    }
    Ok(())
}

/// `line` with the numbers rewritten that `serde_json` would round or refuse: whole ones beyond
/// 64 bits become strings, and so do Python's infinities. Python's `NaN` becomes `null`.
fn with_exact_numbers(line: &str) -> Cow<'_, str> {
    let bytes = line.as_bytes();
    let mut rewritten = String::new();
    let mut copied = 0;
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at] == b'"' {
            at = end_of_string(bytes, at);
            continue;
        }
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = bytes[at..].iter().take_while(in_word).count();
        if let Some(replacement) = line.get(at..at + length).and_then(replacement_for) {
            rewritten.push_str(&line[copied..at]);
            rewritten.push_str(&replacement);
            copied = at + length;
        }
        at += length.max(1);
    }
    match copied {
        0 => line.into(),
        _ => (rewritten + &line[copied..]).into(),
    }
}

/// The place after the string that opens at `quote`.
fn end_of_string(bytes: &[u8], quote: usize) -> usize {
    let mut at = quote + 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

fn replacement_for(word: &str) -> Option<String> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let is_huge = digits.len() > 18
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.parse::<i64>().is_err()
        && word.parse::<u64>().is_err();
    match digits {
        "NaN" => Some("null".into()),
        _ if is_huge || digits == "Infinity" => Some(format!("\"{word}\"")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::with_exact_numbers;

    #[test]
    fn only_numbers_outside_strings_are_rewritten() {
        let line = r#"{"é\"NaN":NaN,"a":[-18446744073709551616,18446744073709551615],"b":"\\"}"#;
        let exact =
            r#"{"é\"NaN":null,"a":["-18446744073709551616",18446744073709551615],"b":"\\"}"#;
        assert_eq!(with_exact_numbers(line), exact);
    }
}
