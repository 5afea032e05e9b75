//! A run that stays open between predictions.

use graphmill::{Prediction, internal};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::memory::Bytes;
use crate::runs::RunArgument;

#[pyclass(frozen, module = "graphmill._native")]
pub struct Predictor {
    inner: graphmill::Predictor,
    threads: Option<usize>,
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python<'_>, run: RunArgument, observer: &Bound<'_, PyAny>) -> PyResult<Self> {
        let RunArgument(run, data, threads) = run;
        let inner = long_call(py, threads, Some(observer), |context| {
            graphmill::Predictor::open(context, &run, data.as_deref()).map_err(exception)
        })?;
        Ok(Self { inner, threads })
    }

    /// Returns the bytes of an `.npy` file.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        ids: Option<Vec<String>>,
        what: &str,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<Bytes<'py>> {
        let prediction = match what {
            "probabilities" => Prediction::Probabilities,
            "embeddings" => Prediction::Embeddings,
            _ => Prediction::Labels,
        };
        // Each call has threads of its own, so that a fork finds none in a half-way state.
        let bytes = long_call(py, self.threads, Some(observer), |context| {
            internal::predict_as_npy(&self.inner, context, ids.as_deref(), prediction)
                .map_err(exception)
        })?;
        Ok(bytes.into_pyarray(py))
    }
}
