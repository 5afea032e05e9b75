//! The embeddings of a model of links, for the nodes of one type or of all.

use graphmill_base::durable::StagedFile;
use graphmill_dataset::NodeType;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::names;
use super::table_file::{Outline, TableFile};
use crate::data::BoundData;
use crate::infer::links::Embedder;
use crate::infer::predict::destination::{self, FileKind};
use crate::infer::predict::outputs::{Wanted, write_outputs};
use crate::infer::predict::parquet_table::{Cell, Column};
use crate::infer::predict::request::Request;
use crate::infer::predict::rows::RowWriter;
use crate::infer::predict::subjects::Subjects;
use crate::infer::predict::{csv_file, id_list};
use crate::task::links::Links;
use crate::{Error, Result};

/// How many layers compute the embeddings of a node type. That is all of them for the ends of the
/// links; a type that only sends messages has its rows in an earlier layer, or in none.
fn layers_of<D: Device>(bound: &BoundData<'_, D>, node_type: usize) -> Option<usize> {
    let hops = bound.spec.fanouts.len();
    // In a model with views, only the seeds have a row that is theirs alone.
    if bound.history.is_some() {
        return bound.spec.output_types().contains(&node_type).then_some(hops);
    }
    let reached = bound.spec.reached();
    (0..hops).find(|&hop| reached[hop][node_type]).map(|hop| hops - hop)
}

/// The node types whose embeddings are to be written.
fn chosen_types<D: Device>(bound: &BoundData<'_, D>, request: &Request<'_>) -> Result<Vec<usize>> {
    let all = bound.dataset.node_types();
    let lacks_rows = |node_type: usize| {
        format!(
            "no layer of this model computes '{}', so it has no embeddings",
            all[node_type].name
        )
    };
    if let Some(name) = &request.options.node_type {
        let node_type = names::node_type(bound.dataset, name)?;
        let is_computed = layers_of(bound, node_type).is_some();
        return if is_computed {
            Ok(vec![node_type])
        } else {
            Err(Error::usage(lacks_rows(node_type)))
        };
    }
    let (types, others): (Vec<_>, Vec<_>) =
        (0..all.len()).partition(|&it| layers_of(bound, it).is_some());
    others.into_iter().for_each(|node_type| bound.context.note(lacks_rows(node_type)));
    if types.len() > 1 && (request.kind == FileKind::Npy || request.options.ids.is_some()) {
        return Err(Error::usage(
            "--ids and a .npy file are for the nodes of one type; choose it with --node-type",
        ));
    }
    Ok(types)
}

/// Writes them, and returns the number of rows.
pub(super) fn write<D: Device>(
    bound: &BoundData<'_, D>,
    model: &Model<D>,
    links: &Links<'_>,
    request: &Request<'_>,
) -> Result<usize> {
    let BoundData { context, dataset, .. } = *bound;
    let ranks = context.ranks();
    let Request { out, kind, options, inputs, .. } = *request;
    let types = chosen_types(bound, request)?;
    let first = &dataset.node_types()[types[0]];
    let subjects_of = |node_type| Subjects::at(dataset, node_type, bound.times.now(dataset));
    let all_of = |node_type| subjects_of(node_type).all(bound.seen_until());
    let first_type = types[0];
    let needs_ids =
        kind == FileKind::Npy && options.ids.is_none() && !subjects_of(first_type).are_positions();
    let ids_file = needs_ids.then(|| out.with_extension("npy.ids.csv"));
    ranks.on_first(|| ids_file.iter().try_for_each(|path| destination::check(path, inputs)))?;
    let read_ids = || options.ids.as_ref().map(|path| id_list::read(path, first)).transpose();
    let listed = ranks.asking_first(|| ranks.patiently(read_ids))?;
    let count_of = |&node_type: &usize| all_of(node_type).len();
    let rows = listed.as_ref().map_or_else(|| types.iter().map(count_of).sum(), Vec::len);

    let embedder = &Embedder::new(bound.device, model, links)?;
    let width = embedder.decoder.width();
    let names_types = dataset.node_types().len() > 1;
    let staged = ranks.on_first(|| Ok(StagedFile::create_through_link(out)?))?;
    let are_integers = types.iter().all(|&it| !dataset.node_types()[it].ids.are_text());
    let mut keys = vec![("id".into(), Column::of_keys(are_integers))];
    keys.extend(names_types.then(|| ("type".into(), Column::of_keys(false))));
    let outline = Outline {
        keys,
        numbers: (0..width).map(|column| format!("e_{column}")).collect(),
        shape: vec![rows as u64, width as u64],
    };
    let mut file =
        staged.as_ref().map(|it| TableFile::new(it.file(), out, kind, outline)).transpose()?;

    for node_type in types {
        let nodes = &dataset.node_types()[node_type];
        let layers = layers_of(bound, node_type).expect("only such types are chosen");
        let writer = file.as_mut().map(|file| {
            Box::new(EmbeddingWriter { bound, embedder, node_type, file, nodes, names_types })
                as Box<dyn RowWriter>
        });
        let listed = listed.clone().unwrap_or_else(|| all_of(node_type));
        write_outputs(
            bound,
            model,
            Wanted { meaning: bound.nodes_now(node_type), examples: &listed, layers },
            writer,
        )?;
    }
    ranks.patiently(|| file.map_or(Ok(()), TableFile::finish))?;
    ranks.patiently(|| staged.map_or(Ok(()), StagedFile::commit))?;
    if let Some(path) = ids_file.filter(|_| ranks.is_first()) {
        ranks.patiently(|| {
            csv_file::write_keys(&path, subjects_of(first_type), &all_of(first_type))
        })?;
        context.note(format!("the id of each row is in {}", path.display()));
    }
    Ok(rows)
}

struct EmbeddingWriter<'a, 'f, D: Device> {
    bound: &'a BoundData<'a, D>,
    embedder: &'a Embedder,
    node_type: usize,
    file: &'a mut TableFile<'f>,
    nodes: &'a NodeType,
    names_types: bool,
}

impl<D: Device> RowWriter for EmbeddingWriter<'_, '_, D> {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result {
        let Self { embedder, node_type, .. } = *self;
        let rows = self.bound.context.compute(|| embedder.rows(node_type, nodes, outputs))?;
        for (&node, row) in nodes.iter().zip(rows.chunks_exact(embedder.decoder.width())) {
            let id = self.nodes.ids.get(node)?;
            let keys = [Cell::of_id(&id), Cell::Text(Some(&self.nodes.name))];
            self.file.push(&keys[..1 + usize::from(self.names_types)], row)?;
        }
        Ok(())
    }

    /// The file goes on with the next node type.
    fn finish(self: Box<Self>) -> Result {
        Ok(())
    }
}
