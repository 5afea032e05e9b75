//! The node property sets of the Open Graph Benchmark: CSV, typed CSV, and binary.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;
use graphmill_dataset::RowsOf;
use graphmill_dataset::npy::Dtype;

use super::ogb_facts::Facts;
use super::ogb_files::{find, require};
use super::ogb_task::TaskReader;
use super::relation_folders;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS};
use crate::edge_arrays::NamedArrays;
use crate::features::FeatureWriter;
use crate::files::{ArrayFile, Number, NumberLines, Numbers, TorchFile, ZipMembers};
use crate::{Error, Result, invalid, shown};

const EDGE_FEATURES: &str = "edge-feat";
const TAKES_THEM: &str = " (import --edge-features edge-feat takes them)";

pub(super) fn is_at(folder: &Path) -> bool {
    let raw = folder.join("raw");
    let tables = ["num-node-list", "num-node-dict", "edge"];
    raw.join("data.npz").exists() || tables.iter().any(|stem| find(&raw, stem).is_some())
}

pub(super) fn read(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--label"], "an OGB folder")?;
    let (facts, raw) = (Facts::of(root), root.join("raw"));
    let adds_inverse_edges = facts.is_some_and(|it| it.adds_inverse_edges);
    if let Some(Facts { name, metric, .. }) = facts {
        if adds_inverse_edges && builder.options.undirected == Some(false) {
            let problem =
                format!("--directed: {name} is undirected, and OGB stores each edge once");
            return Err(Error::Usage(problem));
        }
        let inverses = if adds_inverse_edges { ", and gives each edge an inverse" } else { "" };
        builder.notes.push(format!("this is {name}: OGB scores it by {metric}{inverses}"));
    }
    let task = TaskReader::new(root, facts, builder)?;
    let named = &mut NamedArrays::of(&builder.options)?;
    match find(&raw, "num-node-dict") {
        Some(counts) => read_typed(&raw, &counts, &task, named, builder),
        None if raw.join("data.npz").exists() => read_binary(&raw, &task, named, builder),
        None => read_homogeneous(&raw, adds_inverse_edges, &task, named, builder),
    }?;
    named.check_found()
}

fn read_binary(
    raw: &Path,
    task: &TaskReader<'_>,
    named: &mut NamedArrays,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let (data, scratch) =
        (ZipMembers::open(&raw.join("data.npz"))?, builder.writer.scratch_folder().to_owned());
    let optional = |key: &str| Ok(ArrayFile::in_npz(&data, key, &scratch)?.map(Numbers::Array));
    let required = |npz: &ZipMembers, key: &str| {
        let missing =
            || invalid(&npz.path, format!("there is no array '{key}', which OGB's layout needs"));
        ArrayFile::in_npz(npz, key, &scratch)?.ok_or_else(missing)
    };
    let count = required(&data, "num_nodes_list")?.into_vec::<i64>(1)?.pop();
    let count = count.and_then(|count| u64::try_from(count).ok());
    let count = count.ok_or_else(|| invalid(&data.path, "num_nodes_list holds no count"))?;
    let node_type = builder.add_node_type(DEFAULT_NODE_TYPE, count, &data.path)?;
    optional("node_feat")?.map(|table| builder.add_features(node_type, table)).transpose()?;
    let labels = raw.join("node-label.npz");
    if labels.exists() || task.split.is_some() {
        let labels = required(&ZipMembers::open(&labels)?, "node_label")?.into();
        task.read((node_type, None), labels, optional, builder)?;
    }
    let triplet = builder.triplet(HOMOGENEOUS, &data.path)?;
    named.add_times(node_type, &optional, builder)?;
    let ends = required(&data, "edge_index")?.edges_in_columns()?;
    builder.add_edges_with(triplet, ends.into(), named.of_edges(&optional)?)
}

fn read_homogeneous(
    raw: &Path,
    adds_inverse_edges: bool,
    task: &TaskReader<'_>,
    named: &mut NamedArrays,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let counts = require(raw, "num-node-list")?;
    let node_type = builder.add_node_type(DEFAULT_NODE_TYPE, read_count(&counts)?, &counts)?;
    named.add_times(node_type, &|name| text_column(raw, name), builder)?;
    let unnamed_features =
        text_column(raw, EDGE_FEATURES)?.filter(|_| !named.includes(EDGE_FEATURES));
    match (text_column(raw, "node-feat")?, unnamed_features) {
        (None, Some(of_edges)) => average_edge_features(raw, of_edges, node_type, builder)?,
        (of_nodes, of_edges) => {
            of_nodes.map(|table| builder.add_features(node_type, table)).transpose()?;
            builder
                .notes
                .extend(of_edges.map(|_| format!("the edge features are left out{TAKES_THEM}")));
        }
    }
    if task.split.is_some() || find(raw, "node-label").is_some() {
        let labels = Numbers::text(&require(raw, "node-label")?)?;
        task.read((node_type, None), labels, |name| text_column(raw, name), builder)?;
    }
    read_relation(raw, HOMOGENEOUS, adds_inverse_edges, &counts, named, builder)
}

fn read_typed(
    raw: &Path,
    counts: &Path,
    task: &TaskReader<'_>,
    named: &mut NamedArrays,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let rows = NumberLines::open(counts)?.cells()?;
    let (names, numbers) = match &rows[..] {
        [names, numbers] if names.len() == numbers.len() => (names, numbers),
        _ => {
            return Err(invalid(
                counts,
                "expected a line of node types and a line of their counts",
            ));
        }
    };
    // PyG adds these for the types of ogbn-mag that have no features.
    let vectors = Some(raw.join("mag_metapath2vec_emb.pt")).filter(|path| path.exists());
    let vectors = vectors.map(|path| TorchFile::open(&path)).transpose()?;
    let mut labelled = Vec::new();
    for (name, number) in names.iter().zip(numbers) {
        let node_type = builder.add_node_type(name, parse_count(number, counts)?, counts)?;
        let added = vectors.as_ref().and_then(|file| Some(file.array(file.root().get(name)?)));
        let features = text_column(&raw.join("node-feat").join(name), "node-feat")?;
        if let Some(table) = features.or(added.transpose()?.map(Numbers::Array)) {
            builder.add_features(node_type, table)?;
        }
        named.add_times(
            node_type,
            &|array| text_column(&raw.join("node-feat").join(name), array),
            builder,
        )?;
        let labels = find(&raw.join("node-label").join(name), "node-label");
        labelled.extend(labels.map(|path| (node_type, name, path)));
    }
    // Several types may have labels; the task is on the one that has a split.
    labelled
        .sort_by_key(|(_, name, _)| !task.split.as_ref().is_some_and(|it| it.join(name).is_dir()));
    match labelled.first() {
        Some((node_type, name, labels)) => {
            if labelled.len() > 1 {
                builder
                    .notes
                    .push(format!("several node types have labels; those of '{name}' are taken"));
            }
            let column = |column: &str| text_column(&raw.join("node-feat").join(name), column);
            task.read((*node_type, Some(name)), Numbers::text(labels)?, column, builder)?;
        }
        None if task.split.is_some() => {
            let problem = "there is a split, but no node type has labels here";
            return Err(invalid(raw.join("node-label"), problem));
        }
        None => {}
    }

    for (folder, names) in relations(raw)? {
        if find(&folder, EDGE_FEATURES).is_some() && !named.includes(EDGE_FEATURES) {
            builder
                .notes
                .push(format!("the edge features of {} are left out{TAKES_THEM}", names.join(":")));
        }
        read_relation(
            &folder,
            names.each_ref().map(String::as_str),
            false,
            counts,
            named,
            builder,
        )?;
    }
    Ok(())
}

/// PyG's own copy of ogbn-mag has no list of them.
pub(super) fn relations(raw: &Path) -> Result<Vec<(PathBuf, [String; 3])>> {
    let folder = raw.join("relations");
    if find(raw, "triplet-type-list").is_none() && folder.is_dir() {
        return Ok(relation_folders(&folder, "___"));
    }
    let list = require(raw, "triplet-type-list")?;
    let malformed =
        |_| invalid(&list, "expected source type, relation and destination type on each line");
    let relation =
        |row: Vec<String>| Ok((folder.join(row.join("___")), row.try_into().map_err(malformed)?));
    NumberLines::open(&list)?.cells()?.into_iter().map(relation).collect()
}

fn read_relation(
    folder: &Path,
    names: [&str; 3],
    adds_inverse_edges: bool,
    origin: &Path,
    named: &mut NamedArrays,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let (triplet, path) = (builder.triplet(names, origin)?, require(folder, "edge")?);
    let data = named.of_edges(&|name| text_column(folder, name))?;
    if !data.is_empty() {
        return builder.add_edges_with(triplet, Numbers::text(&path)?, data);
    }
    let declared = find(folder, "num-edge-list").map(|path| read_count(&path)).transpose()?;
    let counts = builder.ends(&triplet);
    builder.add_relation(triplet, declared.unwrap_or(0), move |sorter, monitor| {
        let edges = Numbers::text(&path)?.read_edges(counts, monitor, |a, b| {
            sorter.push(a, b)?;
            Ok(if adds_inverse_edges { sorter.push(b, a) } else { Ok(()) }?)
        })?;
        match declared {
            Some(declared) if declared != edges => {
                Err(invalid(path, format!("{edges} edges, but num-edge-list says {declared}")))
            }
            _ => Ok(()),
        }
    });
    Ok(())
}

/// Gives each node the mean of its edges' features, as OGB's baselines do for ogbn-proteins.
fn average_edge_features(
    raw: &Path,
    mut table: Numbers,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    builder.options.refuse(&["--link"], "features that are computed")?;
    builder.notes.push("the nodes have no features, so each takes the mean of its edges'".into());
    let (edges, count) = (Numbers::text(&require(raw, "edge")?)?, builder.count(node_type));
    let (dtype, values) =
        (builder.stored_dtype(Dtype::F32), u64::from(count) * table.width()? as u64);
    builder.budget().spare(values * size_of::<f64>() as u64, "averaging the edge features")?;
    builder.defer(values * dtype.size() as u64, move |builder| {
        let (scratch, path) = (builder.writer.scratch_folder(), table.path().to_owned());
        let file = tempfile::tempfile_in(scratch).cannot("write to", scratch)?;
        let mut spill = BufWriter::new(&file);
        let edges = edges.read_edges([count; 2], builder.monitor(), |a, b| {
            Ok(spill.write_all(bytemuck::bytes_of(&[a, b])).cannot("write to", scratch)?)
        })?;
        spill.rewind().cannot("write to", scratch)?;

        let (mut spill, mut ends) = (BufReader::new(&file), [0_u32; 2]);
        let (mut sums, mut degrees, mut width) = (Vec::new(), vec![0_u64; count as usize], 1);
        let rows = table.read::<f32>(builder.monitor(), "reading edge features", |chunk| {
            if let Some((at, problem)) = FeatureWriter::find_unfit(dtype, chunk.values) {
                return Err(chunk.error(at, format!("a feature {problem}")));
            }
            width = chunk.width;
            sums.resize(count as usize * width, 0.0);
            for row in
                chunk.values.chunks(width).take(edges.saturating_sub(chunk.first_row) as usize)
            {
                spill.read_exact(bytemuck::bytes_of_mut(&mut ends)).cannot("read from", scratch)?;
                for node in ends.map(|node| node as usize) {
                    degrees[node] += 1;
                    sums[node * width..]
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, &it)| *sum += f64::from(it));
                }
            }
            Ok(())
        })?;
        if rows != edges || rows == 0 {
            return Err(invalid(path, format!("{rows} rows of features for {edges} edges")));
        }
        let mut writer = FeatureWriter::new(builder, RowsOf::Nodes(node_type), dtype)?;
        for (sums, degree) in sums.chunks(width).zip(degrees) {
            writer.append(
                &sums.iter().map(|sum| (sum / degree.max(1) as f64) as f32).collect::<Vec<_>>(),
                width,
            )?;
        }
        writer.finish(builder, width)
    });
    Ok(())
}

/// Opens `<name>.csv.gz` in `folder`, if it is there.
fn text_column(folder: &Path, name: &str) -> Result<Option<Numbers>> {
    find(folder, name).map(|path| Numbers::text(&path)).transpose()
}

fn read_count(path: &Path) -> Result<u64> {
    match &NumberLines::open(path)?.cells()?.concat()[..] {
        [count] => parse_count(count, path),
        cells => Err(invalid(
            path,
            format!("expected one count, for one graph, but found {} values", cells.len()),
        )),
    }
}

fn parse_count(text: &str, path: &Path) -> Result<u64> {
    let count = i64::from_text(text).and_then(|count| u64::try_from(count).ok());
    count.ok_or_else(|| invalid(path, format!("{} is not a count", shown(text))))
}
