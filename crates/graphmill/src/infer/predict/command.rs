//! `predict`: a trained model's output into a file.

use std::path::Path;

use graphmill_base::durable::StagedFile;
use graphmill_kernels::Device;
use serde_json::json;

use super::destination::FileKind;
use super::links::{LinkRequest, predict_links};
use super::options::PredictOptions;
use super::outputs::{Wanted, write_layerwise};
use super::rows::{Layout, RowWriter};
use super::{csv_file, destination, id_list, npy_file, parquet_file};
use crate::Result;
use crate::run::{Learned, StoredRun};
use crate::runtime::{Context, check_for_inference, on_device};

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
        &json!({
            "prediction": format!("{:?}", options.prediction).to_lowercase(),
            "pairs": options.pairs.is_some().then_some("given"),
            "top": options.top,
            "relation": options.relation,
            "node type": options.node_type,
        }),
    )?;
    check_for_inference(context)?;
    let kind = FileKind::of(out)?;
    let run = StoredRun::open(context, run)?;
    on_device!(context, |device| predict_on(context, &device, &run, out, kind, options))
}

fn predict_on<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    out: &Path,
    kind: FileKind,
    options: &PredictOptions,
) -> Result<usize> {
    let ranks = context.ranks();
    let data = run.open_data(context, options.data.as_deref())?;
    let inputs = ranks.on_first(|| Ok(destination::inputs(run, &data, options)))?;
    let inputs = inputs.unwrap_or_default();
    ranks.on_first(|| destination::check(out, &inputs))?;

    if let Learned::Links(record) = &run.record.learned {
        let request = LinkRequest { out, kind, options, inputs: &inputs };
        return predict_links(context, device, run, record, &data.dataset, request);
    }
    options.check_for_nodes()?;
    let layers = options.prediction.layers(&run.record)?;
    let bound = run.record.bind(context, device, &data.dataset)?;
    let model = run.load_model(&bound)?;
    let target = bound.spec.schema.target;
    let width = model.width(layers - 1);
    let layout = Layout::new(&run.record, &data.dataset, target, options.prediction, width)?;
    let layout = &layout.with_splits()?;
    let nodes = layout.nodes;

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
    let outputs = Wanted { node_type: target, nodes: &wanted, layers };
    if !ranks.is_first() {
        return write_layerwise(&bound, &model, outputs, None).map(|()| wanted.len());
    }

    let staged = StagedFile::create_through_link(out)?;
    let writer: Box<dyn RowWriter> = match kind {
        FileKind::Csv => Box::new(csv_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Parquet => Box::new(parquet_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Npy => Box::new(npy_file::Writer::new(staged.file(), out, layout, wanted.len())?),
    };
    write_layerwise(&bound, &model, outputs, Some(writer))?;
    ranks.patiently(|| staged.commit())?;

    if let Some(path) = ids_file {
        ranks.patiently(|| csv_file::write_ids(&path, nodes))?;
        context.note(format!("the id of each row is in {}", path.display()));
    }
    Ok(wanted.len())
}
