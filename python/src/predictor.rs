//! A run that stays open between predictions.

use std::path::PathBuf;

use graphmill::internal::{self, Asked};
use graphmill::{Prediction, Recommendation};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::calls::{exception, long_call};
use crate::memory::Bytes;
use crate::runs::RunArgument;

#[pyclass(frozen, module = "graphmill._native")]
pub struct Predictor {
    inner: graphmill::Predictor,
    threads: Option<usize>,
}

#[derive(FromPyObject)]
struct AskedArgument {
    ids: Option<Vec<String>>,
    at: Option<String>,
    what: String,
}

impl AskedArgument {
    fn view(&self) -> Asked<'_> {
        let prediction = match self.what.as_str() {
            "probabilities" => Prediction::Probabilities,
            "embeddings" => Prediction::Embeddings,
            _ => Prediction::Labels,
        };
        Asked { ids: self.ids.as_deref(), at: self.at.as_deref(), prediction }
    }
}

#[derive(IntoPyObject)]
enum UserId {
    Integer(i64),
    Text(String),
}

impl UserId {
    fn of(candidate: &Recommendation) -> Self {
        internal::integer_id(candidate)
            .map_or_else(|| Self::Text(candidate.id.clone()), Self::Integer)
    }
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
        asked: AskedArgument,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<Bytes<'py>> {
        // Each call has threads of its own, so that a fork finds none in a half-way state.
        let bytes = long_call(py, self.threads, Some(observer), |context| {
            internal::predict_as_npy(&self.inner, context, asked.view()).map_err(exception)
        })?;
        Ok(bytes.into_pyarray(py))
    }

    /// Writes a Parquet file.
    fn predict_table(
        &self,
        py: Python<'_>,
        asked: AskedArgument,
        out: PathBuf,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        long_call(py, self.threads, Some(observer), |context| {
            internal::predict_as_parquet(&self.inner, context, asked.view(), &out)
                .map_err(exception)
        })
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        pairs: Vec<(String, String)>,
        relation: Option<&str>,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let scores = long_call(py, self.threads, Some(observer), |context| {
            self.inner.scores(context, relation, pairs).map_err(exception)
        })?;
        Ok(scores.into_pyarray(py))
    }

    /// Returns, for each id, its candidates' ids and scores.
    fn top(
        &self,
        py: Python<'_>,
        ids: Vec<String>,
        length: usize,
        relation: Option<&str>,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<Vec<(UserId, f32)>>> {
        let lists = long_call(py, self.threads, Some(observer), |context| {
            self.inner.top(context, relation, ids, length).map_err(exception)
        })?;
        let as_tuples = |list: Vec<Recommendation>| {
            list.into_iter().map(|it| (UserId::of(&it), it.score)).collect()
        };
        Ok(lists.into_iter().map(as_tuples).collect())
    }

    /// Returns the rows one after another.
    fn embeddings<'py>(
        &self,
        py: Python<'py>,
        ids: Vec<String>,
        node_type: Option<&str>,
        observer: &Bound<'_, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let rows = long_call(py, self.threads, Some(observer), |context| {
            self.inner.embeddings(context, node_type, ids).map_err(exception)
        })?;
        Ok(rows.concat().into_pyarray(py))
    }
}
