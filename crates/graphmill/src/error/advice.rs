//! The errors of the lower crates as callers see them: each with its kind, and with the flags that
//! are a way out. Those crates know no flags.

use graphmill_batches::StreamError;
use graphmill_dataset::Dataset;
use graphmill_features::StorageConflict;

use super::{Error, ErrorKind};

/// The flag of the setting whose field has this `name`.
pub(crate) fn flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

impl Error {
    /// A lower crate's `problem`, followed by the `advice` if there is any.
    pub(crate) fn advised(kind: ErrorKind, problem: impl ToString, advice: Option<&str>) -> Self {
        let problem = problem.to_string();
        Self::new(kind, advice.map(|advice| format!("{problem}; {advice}")).unwrap_or(problem))
    }

    pub(crate) fn from_sampling(error: graphmill_sample::Error, dataset: &Dataset) -> Self {
        use graphmill_sample::Error::{Damaged, SeedOutOfRange, TooManyEdges};
        match error {
            Damaged { relation } => dataset.damaged_relation(relation).into(),
            SeedOutOfRange { .. } => Self::new(ErrorKind::Data, error.to_string()),
            TooManyEdges => {
                let advice = "lower --batch-size or --num-neighbors";
                Self::advised(ErrorKind::OutOfMemory, error, Some(advice))
            }
        }
    }
}

#[doc(hidden)]
impl From<graphmill_base::Error> for Error {
    fn from(error: graphmill_base::Error) -> Self {
        use graphmill_base::Error::{
            CacheTooLarge, Damaged, Interrupted, Invalid, Io, OutOfMemory,
        };
        let kind = match &error {
            Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            Io { .. } | CacheTooLarge { .. } => ErrorKind::Io,
            Invalid { .. } | Damaged { .. } => ErrorKind::Data,
            OutOfMemory => ErrorKind::OutOfMemory,
            Interrupted => ErrorKind::Interrupted,
        };
        let advice = matches!(error, CacheTooLarge { .. }).then_some("lower --cpu-cache-size");
        Self::advised(kind, error, advice)
    }
}

#[doc(hidden)]
impl From<StorageConflict> for Error {
    fn from(conflict: StorageConflict) -> Self {
        Self::usage(conflict.describe(flag))
    }
}

#[doc(hidden)]
impl From<StreamError> for Error {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Threads(cause) => {
                Self::new(ErrorKind::Io, format!("cannot start threads: {cause}; lower --threads"))
            }
            StreamError::Abandoned => graphmill_base::Error::Interrupted.into(),
        }
    }
}

#[doc(hidden)]
impl From<graphmill_import::Error> for Error {
    fn from(error: graphmill_import::Error) -> Self {
        match error {
            graphmill_import::Error::Data(error) => error.into(),
            graphmill_import::Error::Usage(message) => Self::usage(message),
            graphmill_import::Error::Network(message) => Self::new(ErrorKind::Io, message),
            graphmill_import::Error::Memory(message) => Self::new(ErrorKind::OutOfMemory, message),
        }
    }
}

#[doc(hidden)]
impl From<graphmill_partition::Error> for Error {
    fn from(error: graphmill_partition::Error) -> Self {
        match error {
            graphmill_partition::Error::Data(error) => error.into(),
            graphmill_partition::Error::Metis { .. } => {
                Self::advised(ErrorKind::Data, error, Some("use --method random"))
            }
        }
    }
}

#[doc(hidden)]
impl From<graphmill_kernels::Error> for Error {
    fn from(error: graphmill_kernels::Error) -> Self {
        use graphmill_kernels::Error::{
            BufferTooLarge, DeviceFailed, DeviceFull, OutOfMemory, Shape,
        };
        let (kind, advice) = match error {
            OutOfMemory { .. } | BufferTooLarge { .. } => {
                (ErrorKind::OutOfMemory, Some("lower --batch-size, --num-neighbors or --hidden"))
            }
            DeviceFull { .. } => {
                let advice = "lower --batch-size, --num-neighbors, --hidden or --gpu-cache-size, \
                    or keep data on the host with --features-on cpu and --graph-on cpu";
                (ErrorKind::OutOfMemory, Some(advice))
            }
            DeviceFailed { .. } => {
                (ErrorKind::Device, Some("update its driver, or use --device cpu"))
            }
            Shape { .. } => (ErrorKind::Internal, None),
        };
        Self::advised(kind, error, advice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_gpu_is_told_with_the_flags_that_leave_data_on_the_host() {
        let error = Error::from(graphmill_kernels::Error::DeviceFull { device: "cuda:0".into() });
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        let message = error.to_string();
        assert!(message.starts_with("out of memory on cuda:0; lower --batch-size"), "{message}");
        assert!(message.contains("--features-on cpu"), "{message}");
    }
}
