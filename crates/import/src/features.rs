//! Rows of features into a data set: checked, and copied in the type that is wanted, or linked.

use std::path::Path;

use graphmill_dataset::npy::{Dtype, Element};
use graphmill_dataset::{ArrayWriter, LinkWriter, RowsOf};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::builder::Builder;
use crate::files::{Numbers, check_still_in_place};
use crate::inspect::Extremes;
use crate::{Error, FeatureDtype, Result, invalid};

enum Sink {
    F32(ArrayWriter<f32>),
    F16(ArrayWriter<f16>),
    Bf16(ArrayWriter<bf16>),
    Link(Box<LinkWriter>),
}

/// Streams the features of one node type, or of one table of edges.
pub(crate) struct FeatureWriter {
    dtype: Dtype,
    sink: Sink,
    extremes: Extremes,
}

fn narrowed<T: Element>(values: &[f32]) -> Vec<T>
where
    [T]: HalfFloatSliceExt,
{
    let mut narrow = vec![T::zeroed(); values.len()];
    narrow.convert_from_f32_slice(values);
    narrow
}

impl FeatureWriter {
    pub fn new(builder: &Builder<'_>, rows: RowsOf, dtype: Dtype) -> Result<Self> {
        let sink = match dtype {
            Dtype::F16 => Sink::F16(builder.writer.features(rows)?),
            Dtype::Bf16 => Sink::Bf16(builder.writer.features(rows)?),
            _ => Sink::F32(builder.writer.features(rows)?),
        };
        Ok(Self { dtype, sink, extremes: Extremes::new(rows) })
    }

    /// The place of the first of `values` that cannot be stored, and the end of a sentence on it.
    pub fn find_unfit(dtype: Dtype, values: &[f32]) -> Option<(usize, String)> {
        // From these on, a value rounds to infinity.
        let limit = match dtype {
            Dtype::F16 => 65_520.0,
            Dtype::Bf16 => f32::from_bits(0x7f7f_8000),
            _ => f32::INFINITY,
        };
        // Without an early exit, the usual case vectorises.
        if values.iter().fold(true, |all, value| all & (value.abs() < limit)) {
            return None;
        }
        let at = values.iter().position(|value| value.is_nan() || value.abs() >= limit)?;
        let problem = match values[at] {
            value if value.is_nan() => "is NaN; replace it with a finite number".into(),
            value if value.is_finite() => {
                format!("is {value}, too large for --feature-dtype {dtype}")
            }
            _ => "is infinite, or too large for f32; replace it with a finite number".into(),
        };
        Some((at, problem))
    }

    /// Adds whole rows, which [`find_unfit`](Self::find_unfit) has passed.
    pub fn append(&mut self, values: &[f32], width: usize) -> Result<()> {
        self.extremes.add(values, width);
        match (&mut self.sink, self.dtype) {
            (Sink::F32(array), _) => array.append(values)?,
            (Sink::F16(array), _) => array.append(&narrowed(values))?,
            (Sink::Bf16(array), _) => array.append(&narrowed(values))?,
            (Sink::Link(link), Dtype::F16) => {
                link.append(bytemuck::cast_slice(&narrowed::<f16>(values)))
            }
            (Sink::Link(link), Dtype::Bf16) => {
                link.append(bytemuck::cast_slice(&narrowed::<bf16>(values)))
            }
            (Sink::Link(link), _) => link.append(bytemuck::cast_slice(values)),
        }
        Ok(())
    }

    pub fn finish(self, builder: &mut Builder<'_>, width: usize) -> Result<()> {
        let rows = self.extremes.rows;
        builder.extremes.push(self.extremes);
        let shape = [builder.writer.count(rows).into(), width as u64];
        match self.sink {
            Sink::F32(array) => builder.writer.set_features(rows, array, width)?,
            Sink::F16(array) => builder.writer.set_features(rows, array, width)?,
            Sink::Bf16(array) => builder.writer.set_features(rows, array, width)?,
            Sink::Link(link) => builder.writer.link_features(rows, link.finish(self.dtype, shape)),
        }
        Ok(())
    }
}

impl Builder<'_> {
    /// The type that features are stored in: `f16` and `bf16` as they come, and all else as `f32`.
    pub fn stored_dtype(&mut self, given: Dtype) -> Dtype {
        self.has_features = true;
        match (self.options.feature_dtype, given) {
            (Some(FeatureDtype::F16), _) | (None, Dtype::F16) => Dtype::F16,
            (Some(FeatureDtype::Bf16), _) | (None, Dtype::Bf16) => Dtype::Bf16,
            _ => Dtype::F32,
        }
    }

    /// Stores a row of features per node.
    pub fn add_features(&mut self, node_type: usize, table: Numbers) -> Result<()> {
        self.add_features_of(RowsOf::Nodes(node_type), table)
    }

    fn expect_rows_of(&self, of: RowsOf, rows: u64, path: &Path) -> Result<()> {
        match (of, u64::from(self.writer.count(of))) {
            (RowsOf::Nodes(node_type), _) => self.expect_rows(node_type, rows, path),
            (_, count) if count == rows => Ok(()),
            (_, count) => Err(invalid(path, format!("{rows} rows, but there are {count} edges"))),
        }
    }

    /// Stores a row of features for each node of a type, or for each row of a table of edges.
    pub fn add_features_of(&mut self, of: RowsOf, mut table: Numbers) -> Result<()> {
        let path = table.path().to_owned();
        if let Some(rows) = table.rows() {
            self.expect_rows_of(of, rows, &path)?;
        }
        let noun = if matches!(of, RowsOf::Nodes(_)) { "node" } else { "edge" };
        let array = if let Numbers::Array(array) = &table { Some(array) } else { None };
        let dtype = self.stored_dtype(array.map_or(Dtype::F32, |it| it.dtype));
        let link = match array.filter(|it| it.dtype == dtype && it.is_mappable()) {
            _ if !self.options.link => None,
            Some(array) => Some(Box::new(LinkWriter::new(&path, array.offset)?)),
            None => {
                return Err(Error::Usage(format!(
                    "--link: {} has to be converted, since it is not an uncompressed array of {dtype} in C order",
                    path.display()
                )));
            }
        };
        if link.is_some() {
            self.notes.push(format!(
                "{} is linked, so it must stay where it is, unchanged",
                path.display()
            ));
        }
        let bytes = u64::from(self.writer.count(of)) * (table.width()? * dtype.size()) as u64;
        self.defer(if link.is_some() { 0 } else { bytes }, move |builder| {
            let mut writer = match link {
                Some(link) => {
                    let extremes = Extremes::new(of);
                    FeatureWriter { dtype, sink: Sink::Link(link), extremes }
                }
                None => FeatureWriter::new(builder, of, dtype)?,
            };
            let mut width = table.width()?.max(1);
            let rows = table.read::<f32>(builder.monitor(), "reading features", |chunk| {
                width = chunk.width;
                if let Some((at, problem)) = FeatureWriter::find_unfit(dtype, chunk.values) {
                    let (node, column) = (chunk.first_row + (at / width) as u64, at % width + 1);
                    return Err(chunk.error(
                        at,
                        format!("the feature of {noun} {node} in column {column} {problem}"),
                    ));
                }
                writer.append(chunk.values, width)
            })?;
            builder.expect_rows_of(of, rows, &path)?;
            if builder.options.link {
                check_still_in_place(&path)?;
            }
            writer.finish(builder, width)
        });
        Ok(())
    }
}
