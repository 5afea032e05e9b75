//! The settings of storage and of the device, each as the command line takes it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::str::FromStr;

use graphmill::Storage;
use graphmill_base::settings::Declared;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The keywords that say where things lie.
#[pyfunction]
pub fn storage_keywords() -> Vec<&'static str> {
    Storage::settings().iter().map(|setting| setting.name).collect()
}

fn wrong_value(name: &str, problem: impl Display) -> PyErr {
    PyValueError::new_err(format!("{name}: {problem}"))
}

#[derive(FromPyObject)]
pub struct StorageArgument(HashMap<String, OsString>);

impl StorageArgument {
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        let parsed = self.0.get(name).map(|text| text.to_string_lossy().parse()).transpose();
        parsed.map_err(|problem| wrong_value(name, problem))
    }

    pub fn parsed(&self) -> PyResult<Storage> {
        let mut storage = Storage::default();
        for setting in Storage::settings() {
            if let Some(text) = self.0.get(setting.name) {
                let assigned = setting.assign(&mut storage, text);
                assigned.map_err(|problem| wrong_value(setting.name, problem))?;
            }
        }
        Ok(storage)
    }
}
