//! [`Options`] from a program's keywords, where a wrong type is another fault than a wrong value.

use super::options::Options;

/// What is wrong with the value of an option, in words.
pub enum WrongOption {
    /// It is of another type than the option takes, such as text for a number.
    Type(String),
    /// It is of the right type.
    Value(String),
}

/// Reads a JSON object with the keys of a configuration file.
pub fn options_from_json(text: &str) -> Result<Options, WrongOption> {
    let table = serde_json::from_str(text).map_err(|error| error.to_string());
    table.and_then(Options::from_table).map_err(|problem| {
        // serde tells the two apart only in its words.
        if problem.starts_with("invalid type") {
            WrongOption::Type(problem)
        } else {
            WrongOption::Value(problem)
        }
    })
}
