//! [`Options`] as the flags that would give them.

use std::borrow::Cow;

use graphmill_base::settings::{Declared, Takes};
use serde_json::Value;

use super::options::{Options, as_typed};

/// `word` as a POSIX shell must be given it.
pub(crate) fn quoted(word: &str) -> Cow<'_, str> {
    // A comma needs no quotes, and lists of fan-outs read better without.
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-.,".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a nul could be refused")
}

impl Options {
    /// In the order of the help, and quoted for a shell.
    pub(crate) fn to_flags(&self) -> String {
        let values = serde_json::to_value(self).expect("plain data serialises");
        let mut words = Vec::new();
        for setting in Self::settings() {
            let key = setting.name.replace('_', "-");
            let flag = format!("--{key}");
            match &values[&key] {
                Value::Null => {}
                Value::Bool(true) => words.push(flag),
                Value::Bool(false) if setting.form.takes == Takes::Nothing => {}
                Value::Bool(false) => words.push(format!("{flag}=false")),
                Value::Object(entries) => {
                    for (name, value) in entries {
                        let entry = format!("{name}={}", as_typed(value));
                        words.push(format!("{flag}={}", quoted(&entry)));
                    }
                }
                value => words.extend([flag, quoted(&as_typed(value)).into()]),
            }
        }
        words.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_data_stays_one_word() {
        let options = Options {
            num_neighbors: Some(vec![-1, 5]),
            residual: Some(false),
            drop_last: Some(false),
            relation_neighbors: Some([("a; $(b) 'c'".into(), vec![1, 2])].into()),
            ..Options::default()
        };
        let words = shlex::split(&options.to_flags()).unwrap();
        let relation = "--relation-neighbors=a; $(b) 'c'=1,2";
        assert_eq!(words, ["--residual=false", "--num-neighbors", "-1,5", relation]);
    }
}
