//! `predict`: a trained model's output into a file.

use std::path::Path;

use graphmill_base::durable::StagedFile;
use graphmill_dataset::Dataset;
use graphmill_history::Pairs;
use graphmill_kernels::Device;
use serde_json::json;

use super::destination::FileKind;
use super::edge_list::EdgeList;
use super::links::predict_links;
use super::options::PredictOptions;
use super::outputs::{Wanted, write_outputs};
use super::request::Request;
use super::rows::{Layout, RowWriter};
use super::subjects::Subjects;
use super::{csv_file, destination, id_list, npy_file, parquet_file};
use crate::Result;
use crate::data::{AskedTimes, BoundData};
use crate::run::{Learned, StoredRun};
use crate::runtime::{Context, check_for_inference, on_device};

/// Writes the output of the model in `run` to `out`, a `.csv`, `.parquet` or `.npy` file, and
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
            "time of --at": options.at,
            "time of --as-of": options.as_of,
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

    let dataset = &data.dataset;
    let times = AskedTimes::read(dataset, options.as_of.as_deref(), options.at.as_deref())?;
    if let Some(warning) =
        run.record.history.as_ref().and_then(|it| times.staleness(dataset, &it.scales))
    {
        context.warn(warning);
    }
    let request = Request { out, kind, options, inputs: &inputs, times };
    match &run.record.learned {
        Learned::Links(record) => predict_links(context, device, run, record, dataset, request),
        Learned::Nodes(_) => predict_labels(context, device, run, dataset, request),
    }
}

fn predict_labels<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    dataset: &Dataset,
    request: Request<'_>,
) -> Result<usize> {
    let ranks = context.ranks();
    let Request { options, times, .. } = request;
    options.check_for_labels(&run.record)?;
    options.prediction.layers(&run.record)?;
    let bound = BoundData { times, ..run.record.bind(context, device, dataset)? };
    let edges = dataset.task().and_then(|task| task.examples.edges());
    if let Some((path, edges)) = options.pairs.as_ref().zip(edges) {
        let list = ranks.asking_first(|| {
            ranks.patiently(|| EdgeList::read(context, path, dataset, edges, times.at))
        })?;
        let features = list.features();
        let pairs = Pairs {
            ends: &list.ends,
            times: list.times.as_deref(),
            features: features.as_ref(),
            are_stored: false,
        };
        let subjects = Subjects::pairs(dataset, pairs);
        return write_labels(
            &BoundData { pairs: Some(pairs), ..bound },
            run,
            subjects,
            &subjects.all(None),
            request,
        );
    }

    let has_examples =
        dataset.task().is_some_and(|task| task.example_count() > 0) && run.record.history.is_some();
    let stored = Subjects::stored(dataset)
        .filter(|_| has_examples && options.ids.is_none() && times.at.is_none());
    let of_nodes = || {
        Subjects::nodes(
            &run.record,
            dataset,
            bound.spec.schema.target,
            times.at,
            times.now(dataset),
        )
    };
    let subjects = stored.unwrap_or_else(of_nodes);
    let wanted = ranks.on_first(|| match &options.ids {
        Some(path) => ranks.patiently(|| id_list::read(path, subjects.node_types()[0])),
        None => Ok(subjects.all(bound.seen_until())),
    })?;
    write_labels(
        &bound,
        run,
        subjects,
        &ranks.all().broadcast(&wanted.unwrap_or_default()),
        request,
    )
}

/// Writes a row for each of the `subjects` that are `wanted`.
fn write_labels<D: Device>(
    bound: &BoundData<'_, D>,
    run: &StoredRun,
    subjects: Subjects<'_>,
    wanted: &[u32],
    request: Request<'_>,
) -> Result<usize> {
    let Request { out, kind, options, inputs, .. } = request;
    let ranks = bound.context.ranks();
    let model = run.load_model(bound)?;
    let layers = options.prediction.layers(&run.record)?;
    let layout = Layout::new(
        &run.record,
        bound.dataset,
        subjects,
        options.prediction,
        model.width(layers - 1),
    )?;
    let layout = &layout.with_splits()?;

    // An array has no column for ids, and without a list of their own the user cannot know the order.
    let is_listed = options.ids.is_some() || options.pairs.is_some();
    let needs_ids = kind == FileKind::Npy && !is_listed && !subjects.are_positions();
    let ids_file = needs_ids.then(|| out.with_extension("npy.ids.csv"));
    if let Some(path) = &ids_file {
        ranks.on_first(|| destination::check(path, inputs))?;
    }
    let outputs = Wanted { meaning: subjects.meaning, examples: wanted, layers };
    if !ranks.is_first() {
        return write_outputs(bound, &model, outputs, None).map(|()| wanted.len());
    }

    let staged = StagedFile::create_through_link(out)?;
    let writer: Box<dyn RowWriter> = match kind {
        FileKind::Csv => Box::new(csv_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Parquet => Box::new(parquet_file::Writer::new(staged.file(), out, layout)?),
        FileKind::Npy => Box::new(npy_file::Writer::new(staged.file(), out, layout, wanted.len())?),
    };
    write_outputs(bound, &model, outputs, Some(writer))?;
    ranks.patiently(|| staged.commit())?;

    if let Some(path) = ids_file {
        ranks.patiently(|| csv_file::write_keys(&path, subjects, wanted))?;
        bound.context.note(format!("the id of each row is in {}", path.display()));
    }
    Ok(wanted.len())
}
