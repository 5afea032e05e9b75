//! The settings of storage and of the device, each as the command line takes it.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use graphmill::Storage;
use graphmill_base::Size;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub struct StorageArgument(HashMap<String, String>);

impl StorageArgument {
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        let parsed = self.0.get(name).map(|text| text.parse()).transpose();
        parsed.map_err(|problem| PyValueError::new_err(format!("{name}: {problem}")))
    }

    pub fn parsed(&self) -> PyResult<Storage> {
        let mut storage = Storage::default();
        storage.memory = self.get::<Size>("memory")?.map(|it| it.0);
        storage.features_on = self.get("features_on")?;
        storage.cpu_cache_size = self.get::<Size>("cpu_cache_size")?.map(|it| it.0);
        storage.remote_cache_size = self.get::<Size>("remote_cache_size")?.map(|it| it.0);
        storage.cache_policy = self.get("cache_policy")?;
        storage.graph_on = self.get("graph_on")?;
        storage.gpu_memory = self.get::<Size>("gpu_memory")?.map(|it| it.0);
        storage.gpu_cache_size = self.get::<Size>("gpu_cache_size")?.map(|it| it.0);
        storage.num_gpu_cached_edges = self.get("num_gpu_cached_edges")?;
        storage.gpu_graph_caching_threshold = self.get("gpu_graph_caching_threshold")?;
        storage.temp_dir = self.0.get("temp_dir").map(Into::into);
        Ok(storage)
    }
}
