//! `predict`: a trained model's output for each node, under the user's ids.

mod csv_file;
mod destination;
mod id_list;
mod npy_file;
mod options;
mod parquet_file;
mod rows;

use std::path::Path;

use graphmill_base::durable::StagedFile;
use graphmill_dataset::NodeSet;
use graphmill_kernels::Device;
use graphmill_models::Model;
use serde_json::json;

pub use self::options::{PredictOptions, Prediction};
use self::rows::{Layout, RowWriter};
use super::layerwise::{Inference, RowsWriter};
use crate::data::{BoundData, Data};
use crate::run::StoredRun;
use crate::runtime::{Context, check_for_inference, on_device};
use crate::{Error, Result};

const ROWS_PER_WRITE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Csv,
    Parquet,
    Npy,
}

impl FileKind {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            Some("npy") => Ok(Self::Npy),
            _ => Err(Error::usage(format!(
                "--out {}: the name must end in .csv, .parquet or .npy",
                path.display()
            ))),
        }
    }
}

/// Writes the exact output of the model in `run` to `out`, a `.csv`, `.parquet` or `.npy` file, and
/// returns the number of rows. The file appears whole or not at all.
pub fn predict(
    context: &Context,
    run: &Path,
    out: &Path,
    options: &PredictOptions,
) -> Result<usize> {
    let ranks = context.ranks();
    ranks.compare(
        "the ",
        &json!({"prediction": format!("{:?}", options.prediction).to_lowercase()}),
    )?;
    check_for_inference(context)?;
    let (kind, run) = (FileKind::of(out)?, StoredRun::open(context, run)?);
    on_device!(context, |device| predict_on(context, device, &run, (out, kind), options))
}

fn predict_on<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    (out, kind): (&Path, FileKind),
    options: &PredictOptions,
) -> Result<usize> {
    let ranks = context.ranks();
    let data = run.open_data(context, options.data.as_deref())?;
    let inputs = ranks.on_first(|| Ok(destination::inputs(run, &data, options)))?;
    let inputs = inputs.unwrap_or_default();
    ranks.on_first(|| destination::check(out, &inputs))?;
    let predictor = Predictor::new(context, device, run, &data, options.prediction)?;
    let (layout, nodes) = (&predictor.layout, predictor.layout.nodes);
    // An array has no column for ids, and without --ids the user cannot know their order.
    let needs_ids = kind == FileKind::Npy && options.ids.is_none() && !nodes.ids.are_positions();
    let ids_file = needs_ids.then(|| out.with_extension("npy.ids.csv"));
    if let Some(path) = &ids_file {
        ranks.on_first(|| destination::check(path, &inputs))?;
    }
    let wanted = ranks.on_first(|| match &options.ids {
        Some(path) => ranks.patiently(|| id_list::read(path, nodes)),
        None => Ok((0..nodes.count).collect()),
    })?;
    let wanted = ranks.all().broadcast(&wanted.unwrap_or_default());
    if !ranks.is_first() {
        return predictor.write(&wanted, None).map(|()| wanted.len());
    }

    let staged = StagedFile::create_through_link(out)?;
    let writer: Box<dyn RowWriter> = match kind {
        FileKind::Csv => Box::new(csv_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Parquet => Box::new(parquet_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Npy => Box::new(npy_file::Writer::new(staged.file(), out, layout, wanted.len())?),
    };
    predictor.write(&wanted, Some(writer))?;
    ranks.patiently(|| staged.commit())?;

    if let Some(path) = ids_file {
        ranks.patiently(|| csv_file::write_ids(&path, nodes))?;
        context.note(format!("the id of each row is in {}", path.display()));
    }
    Ok(wanted.len())
}

/// As [`predict`], for the nodes with `ids`, into the bytes of an `.npy` file.
pub fn predict_in_memory(
    context: &Context,
    run: &Path,
    data: Option<&Path>,
    ids: Option<&[String]>,
    prediction: Prediction,
) -> Result<Vec<u8>> {
    let run = StoredRun::open(context, run)?;
    let data = run.open_data(context, data)?;
    on_device!(context, |device| Predictor::new(context, device, &run, &data, prediction)?
        .into_npy(ids))
}

struct Predictor<'a, D: Device> {
    bound: BoundData<'a, D>,
    model: Model<D>,
    layers: usize,
    layout: Layout<'a>,
}

impl<'a, D: Device> Predictor<'a, D> {
    fn new(
        context: &'a Context,
        device: &'a D,
        run: &'a StoredRun,
        data: &'a Data,
        prediction: Prediction,
    ) -> Result<Self> {
        let layers = run.record.settings.num_neighbors.len()
            - usize::from(prediction == Prediction::Embeddings);
        if layers == 0 {
            return Err(Error::usage(
                "--embeddings needs a hidden layer, and this model has one layer only",
            ));
        }
        let bound = run.record.bind(context, device, &data.dataset)?;
        let (model, target) = (run.load_model(&bound)?, bound.spec.schema.target);
        let layout =
            Layout::new(&run.record, &data.dataset, target, prediction, model.width(layers - 1))?;
        Ok(Self { bound, model, layers, layout })
    }

    fn into_npy(self, ids: Option<&[String]>) -> Result<Vec<u8>> {
        let (layout, mut bytes) = (&self.layout, Vec::new());
        let wanted = match ids {
            Some(ids) => id_list::find(ids, layout.nodes, |_, problem| Error::usage(problem))?,
            None => (0..layout.nodes.count).collect(),
        };
        let size = npy_file::size_in_bytes(layout, wanted.len());
        self.bound.require_memory(size, "the result")?;
        bytes.reserve_exact(size as usize);
        let writer = npy_file::Writer::new(&mut bytes, "memory".as_ref(), layout, wanted.len())?;
        self.write(&wanted, Some(Box::new(writer)))?;
        Ok(bytes)
    }

    /// Gives `writer` a row for each of `wanted`, in that order. Only rank 0 has one.
    fn write(&self, wanted: &[u32], writer: Option<Box<dyn RowWriter + '_>>) -> Result {
        let (mut inference, width) =
            (Inference::new(&self.bound, wanted, self.layers)?, self.layout.width);
        let (Some(mut writer), ranks) = (writer, self.bound.context.ranks()) else {
            return inference.run(&self.model, "predicting", |_, _| Ok(()));
        };
        if wanted.is_sorted_by(|a, b| a < b) {
            inference
                .run(&self.model, "predicting", |nodes, outputs| writer.write(nodes, outputs))?;
            return ranks.patiently(|| writer.finish());
        }
        let set = NodeSet::new(self.layout.nodes.count, wanted);
        let bytes = (set.nodes().len() * width * size_of::<f32>()) as u64;
        let folder = inference.spill_folder(bytes)?;
        inference.reserved = if folder.is_none() { bytes } else { 0 };
        let mut all = RowsWriter::new(set.nodes().len(), width, folder.as_deref())?;
        inference.run(&self.model, "predicting", |_, outputs| all.append(outputs.into()))?;
        let all = all.finish()?;
        for nodes in wanted.chunks(ROWS_PER_WRITE) {
            let places = nodes.iter().map(|&node| set.rank(node)).collect();
            let (table, index) = self.bound.context.compute(|| all.fetch(places))?;
            let mut rows = vec![0.0; nodes.len() * width];
            rows.chunks_mut(width).zip(index).for_each(|(out, row)| table.read_row(row, out));
            writer.write(nodes, &rows)?;
            ranks.progressed();
        }
        ranks.patiently(|| writer.finish())
    }
}
