//! The folder of PyG's `Partitioner`, put together again, with the labels and splits that PyG's
//! distributed example keeps beside it.

use std::path::{Path, PathBuf};

use graphmill_base::durable;
use graphmill_dataset::MAX_NODES;
use graphmill_dataset::RowsOf;
use serde::Deserialize;

use super::subfolders;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS, Triplet, check_name};
use crate::features::FeatureWriter;
use crate::files::{ArrayFile, Numbers, Object, TorchFile};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::{SplitNodes, read_listed};
use crate::{Result, invalid};

const META: &str = "META.json";
const SPLIT_FOLDERS: [&str; 3] = ["train-partitions", "val-partitions", "test-partitions"];
const CHUNK: u64 = 1 << 20;

#[derive(Deserialize)]
struct Meta {
    num_parts: u16,
    node_types: Option<Vec<String>>,
    edge_types: Option<Vec<[String; 3]>>,
}

/// The folder that holds `META.json`: `folder` itself, or `<name>-partitions` in it.
fn partitions(folder: &Path) -> Option<PathBuf> {
    let below = subfolders(folder).into_iter().filter(|it| it.ends_with("-partitions"));
    let mut candidates = [folder.to_owned()].into_iter().chain(below.map(|it| folder.join(it)));
    candidates.find(|it| it.join(META).exists())?.canonicalize().ok()
}

/// `<name>-<suffix>`, beside `<name>-partitions`.
fn beside(partitions: &Path, suffix: &str) -> PathBuf {
    let name = partitions.file_name().unwrap_or_default().to_string_lossy();
    partitions.with_file_name(format!("{}-{suffix}", name.trim_end_matches("-partitions")))
}

pub(super) fn is_at(folder: &Path) -> bool {
    partitions(folder).is_some()
}

pub(super) fn parts(folder: &Path) -> Vec<PathBuf> {
    let Some(root) = partitions(folder) else { return Vec::new() };
    let others = SPLIT_FOLDERS.into_iter().chain(["label"]).map(|it| beside(&root, it));
    let own = subfolders(&root).into_iter().filter(|it| it.starts_with("part_"));
    others.chain(own.chain([META.into()]).map(|it| root.join(it))).collect()
}

pub(super) fn read(folder: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--split-name", "--link"], "PyG's partitions")?;
    let root = partitions(folder).unwrap_or_else(|| folder.into());
    let path = root.join(META);
    let meta: Meta = serde_json::from_str(&durable::read_text(&path)?)
        .map_err(|it| invalid(&path, it.to_string()))?;
    let open_all = |name: &str| -> Result<Vec<TorchFile>> {
        (0..meta.num_parts)
            .map(|part| TorchFile::open(&root.join(format!("part_{part}/{name}.pt"))))
            .collect()
    };

    let (features, mut counts) = (open_all("node_feats")?, Vec::new());
    let types = meta
        .node_types
        .as_ref()
        .map_or(vec![None], |all| all.iter().map(|it| Some(it.as_str())).collect());
    for name in types {
        let type_name = name.unwrap_or(DEFAULT_NODE_TYPE);
        check_name(type_name, &path)?;
        let owners = root.join(name.map_or("node_map.pt".into(), |it| format!("node_map/{it}.pt")));
        let count = TorchFile::open(&owners)?.root_array()?.size()?.0;
        let node_type = builder.add_node_type(type_name, count, &owners)?;
        read_features(&features, name, node_type, builder)?;
        counts.push((type_name, count));
    }
    read_task(&root, meta.num_parts, &counts, builder)?;

    let graphs = open_all("graph")?;
    for key in meta.edge_types.map_or(vec![None], |all| all.into_iter().map(Some).collect()) {
        let names = key.as_ref().map_or(HOMOGENEOUS, |it| it.each_ref().map(String::as_str));
        read_relation(&graphs, names, builder.triplet(names, &path)?, builder)?;
    }
    Ok(())
}

fn read_relation(
    graphs: &[TorchFile],
    names: [&str; 3],
    triplet: Triplet,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let (mut parts, mut edges) = (Vec::new(), 0);
    for file in graphs {
        let is_key = |it: &Object<'_>| it.items().map(Object::text).eq(names.map(Some));
        let own = file.root().entries().find(|(it, _)| is_key(it)).map_or(file.root(), |it| it.1);
        let (sources, destinations) = (file.array_at(own, "row")?, file.array_at(own, "col")?);
        edges += sources.size()?.0;
        parts.push((sources, destinations));
    }
    let counts = builder.ends(&triplet);
    builder.add_relation(triplet, edges, move |sorter, monitor| {
        let mut done = 0;
        for (mut sources, mut destinations) in parts {
            let length = sources.size()?.0.max(destinations.size()?.0);
            for first in (0..length).step_by(CHUNK as usize) {
                monitor.advance("reading edges", done, edges)?;
                let a = nodes(&mut sources, first, counts[0])?;
                let b = nodes(&mut destinations, first, counts[1])?;
                if a.len() != b.len() {
                    return Err(invalid(sources.path, "'row' and 'col' differ in length"));
                }
                done += a.len() as u64;
                a.into_iter().zip(b).try_for_each(|(a, b)| sorter.push(a, b))?;
            }
        }
        Ok(())
    });
    Ok(())
}

/// A chunk of a vector of ids, each of one of `count` nodes.
fn nodes(array: &mut ArrayFile, first: u64, count: u32) -> Result<Vec<u32>> {
    let mut ids = vec![0_i64; array.size()?.0.saturating_sub(first).min(CHUNK) as usize];
    if array.shape.len() != 1 {
        return Err(invalid(
            &array.path,
            format!("expected a vector of ids, found shape {:?}", array.shape),
        ));
    }
    array.read_rows(first, &mut ids)?;
    let out_of_range =
        |id| invalid(&array.path, format!("node {id} is out of range: there are {count} nodes"));
    ids.into_iter()
        .map(|id| u32::try_from(id).ok().filter(|&it| it < count).ok_or_else(|| out_of_range(id)))
        .collect()
}

fn read_features(
    files: &[TorchFile],
    name: Option<&str>,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let count = builder.count(node_type);
    builder.budget().spare(8 * u64::from(count), "finding each node's part")?;
    let (mut places, mut tables) = (vec![None; count as usize], Vec::new());
    for file in files {
        let own = name.map_or(Some(file.root()), |name| file.root().get(name));
        let Some((own, x)) = own.and_then(|own| Some((own, own.get("feats")?.get("x")?))) else {
            continue;
        };
        if x.call().is_none() {
            continue;
        }
        let mut ids = file.array_at(own, if name.is_some() { "id" } else { "global_id" })?;
        for first in (0..ids.size()?.0.min(MAX_NODES)).step_by(CHUNK as usize) {
            for (row, node) in (first as u32..).zip(nodes(&mut ids, first, count)?) {
                places[node as usize] = Some((tables.len() as u16, row));
            }
        }
        tables.push(file.array(x)?);
    }
    let Some(&Some((part, row))) = places.first() else {
        return tables
            .first()
            .filter(|_| count > 0)
            .map_or(Ok(()), |it| Err(invalid(&it.path, "node 0 is in no part")));
    };
    let (width, origin) = (tables[0].size()?.1, tables[0].path.clone());
    if let Some(other) = tables.iter().find(|it| it.size().ok().is_none_or(|size| size.1 != width))
    {
        return Err(invalid(
            &other.path,
            format!("the features are not {width} wide, as the first part's are"),
        ));
    }
    let mut values = vec![0.0_f32; width];
    tables[usize::from(part)].read_rows(row.into(), &mut values)?;
    // PyG fills a type that has no features with NaN.
    if values.iter().all(|value| value.is_nan()) {
        return Ok(());
    }
    let dtype = builder.stored_dtype(tables[0].dtype);
    builder.defer(u64::from(count) * (width * dtype.size()) as u64, move |builder| {
        let mut writer = FeatureWriter::new(builder, RowsOf::Nodes(node_type), dtype)?;
        for (node, place) in (0_u64..).zip(places) {
            if node.is_multiple_of(1 << 14) {
                builder.monitor().advance("reading features", node, count.into())?;
            }
            let (part, row) =
                place.ok_or_else(|| invalid(&origin, format!("node {node} is in no part")))?;
            let table = &mut tables[usize::from(part)];
            table.read_rows(row.into(), &mut values)?;
            if let Some((_, problem)) = FeatureWriter::find_unfit(dtype, &values) {
                return Err(invalid(&table.path, format!("a feature of node {node} {problem}")));
            }
            writer.append(&values, width)?;
        }
        writer.finish(builder, width)
    });
    Ok(())
}

fn read_task(
    root: &Path,
    parts: u16,
    counts: &[(&str, u64)],
    builder: &mut Builder<'_>,
) -> Result<()> {
    let path = beside(root, "label").join("label.pt");
    if !path.exists() {
        return builder.options.refuse(&["--label"], "partitions without a label.pt");
    }
    let labels = LabelRows::read(TorchFile::open(&path)?.root_array()?.into(), builder)?;
    let fitting: Vec<_> =
        counts.iter().filter(|it| it.1 == labels.rows() as u64).map(|it| it.0).collect();
    let node_type = match (&builder.options.label, &fitting[..]) {
        (Some(name), _) => builder.node_type(name, &path)?,
        (None, [only]) => builder.node_type(only, &path)?,
        (None, []) => 0,
        (None, _) => {
            return Err(invalid(
                path,
                format!("the labels fit the types {fitting:?}; name theirs with --label"),
            ));
        }
    };
    builder.expect_rows(node_type, labels.rows() as u64, &path)?;
    let (folders, mut splits) =
        (SPLIT_FOLDERS.map(|it| beside(root, it)), <[SplitNodes; 3]>::default());
    for (folder, split) in folders.iter().zip(&mut splits).filter(|(folder, _)| folder.exists()) {
        *split = read_split(folder, parts, node_type, builder)?;
    }
    add_task(builder, TaskParts::new(node_type, labels, folders[0].exists().then_some(splits)))
}

/// PyG's example cuts a split into equal pieces and loses the rest. But it saves each piece as a
/// view, so every file holds the whole.
fn read_split(
    folder: &Path,
    parts: u16,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<SplitNodes> {
    let (mut split, mut whole) = (SplitNodes { nodes: Vec::new(), path: folder.into() }, None);
    let mut are_views = true;
    for part in 0..parts {
        let file = TorchFile::open(&folder.join(format!("partition{part}.pt")))?;
        let (storage, start) = file.storage(file.root()).unzip();
        are_views &= start == Some(split.nodes.len() as u64);
        split.nodes.extend(read_listed(file.root_array()?.into(), node_type, builder)?.nodes);
        whole = storage;
    }
    let lost = whole.as_ref().map_or(0, |it| it.shape[0].saturating_sub(split.nodes.len() as u64));
    match whole.filter(|_| are_views && (1..parts.into()).contains(&lost)) {
        Some(whole) => {
            builder.notes.push(format!(
                "{lost} nodes that the pieces in {} leave out are put back",
                folder.display()
            ));
            read_listed(Numbers::Array(whole), node_type, builder)
        }
        None => Ok(split),
    }
}
