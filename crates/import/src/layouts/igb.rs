//! The Illinois Graph Benchmark, homogeneous and typed. Its largest files have no header.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;
use graphmill_dataset::npy::{Dtype, Header, MAGIC};

use super::{relation_folders, subfolders};
use crate::builder::Builder;
use crate::files::{ArrayFile, Bytes, Numbers, open_source};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::{Error, Result, invalid};

const WIDTH: u64 = 1024;
const PAPERS_IN_FULL: u64 = 269_346_174;

/// One of the files of labels.
struct LabelFile {
    /// As in the file's name.
    name: &'static str,
    classes: u64,
    /// How many rows IGB's own loader maps of IGB-full's file, which may end there.
    mapped_in_full: u64,
    /// How many of those hold a label. The rest are padding of zeros, which is not class 0:
    /// <https://github.com/IllinoisGraphBenchmark/IGB-Datasets/issues/57>.
    labelled_in_full: u64,
}

const LABELS: [LabelFile; 2] = [
    LabelFile {
        name: "19",
        classes: 19,
        mapped_in_full: 227_130_858,
        labelled_in_full: 227_130_858,
    },
    LabelFile {
        name: "2K",
        classes: 2983,
        mapped_in_full: 157_675_969,
        labelled_in_full: 153_383_374,
    },
];

impl LabelFile {
    /// How many of `papers`, from the first on, have a label.
    fn labelled(&self, papers: u64) -> u64 {
        if papers == PAPERS_IN_FULL { self.labelled_in_full } else { papers }
    }

    /// The numbers of rows that the file can have.
    fn lengths(&self, papers: u64) -> [u64; 3] {
        let mapped = if papers == PAPERS_IN_FULL { self.mapped_in_full } else { papers };
        [papers, mapped, self.labelled(papers)]
    }
}

pub(super) fn is_at(folder: &Path) -> bool {
    folder.join("paper").is_dir() && folder.join("paper__cites__paper").is_dir()
}

fn node_types(folder: &Path) -> Vec<String> {
    let relations = relation_folders(folder, "__");
    let is_an_end = |name: &String| relations.iter().any(|(_, [a, _, b])| a == name || b == name);
    subfolders(folder).into_iter().filter(is_an_end).collect()
}

pub(super) fn parts(folder: &Path) -> Vec<PathBuf> {
    let relations = relation_folders(folder, "__").into_iter().map(|(path, _)| path);
    node_types(folder).iter().map(|name| folder.join(name)).chain(relations).collect()
}

/// Opens an `.npy` file. If it lacks a header, `guess` makes one from its size.
fn open(path: &Path, guess: impl Fn(u64) -> Option<(Dtype, Vec<u64>)>) -> Result<ArrayFile> {
    let (file, mut start) = (open_source(path)?, [0; MAGIC.len()]);
    if file.read_exact_at(&mut start, 0).is_err() || start == MAGIC {
        return ArrayFile::npy(path);
    }
    let bytes = file.metadata().cannot("read", path)?.len();
    let (dtype, shape) = guess(bytes).ok_or_else(|| {
        invalid(path, format!("it has no .npy header, and its {bytes} bytes do not fit IGB's arrays; is it cut short?"))
    })?;
    let header = Header { dtype, shape, fortran_order: false, data_offset: 0 };
    Ok(ArrayFile::new(path.into(), header, Bytes::File(file.into())))
}

pub(super) fn read(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--split-name"], "IGB, which has no stored split")?;
    for name in node_types(root) {
        let path = root.join(&name).join("node_feat.npy");
        let rows =
            |bytes: u64| bytes.is_multiple_of(4 * WIDTH).then(|| vec![bytes / (4 * WIDTH), WIDTH]);
        let features = open(&path, |bytes| Some((Dtype::F32, rows(bytes)?)))?;
        let node_type = builder.add_node_type(&name, features.size()?.0, &path)?;
        builder.add_features(node_type, features.into())?;
    }
    read_task(root, builder)?;
    for (folder, names) in relation_folders(root, "__") {
        let triplet = builder.triplet(names.each_ref().map(String::as_str), &folder)?;
        builder.add_edges(triplet, Numbers::npy(&folder.join("edge_index.npy"))?);
    }
    Ok(())
}

fn read_task(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let wanted = builder.options.label.clone().unwrap_or_else(|| LABELS[0].name.into());
    let is_wanted =
        |it: &&LabelFile| wanted.eq_ignore_ascii_case(it.name) || wanted == it.classes.to_string();
    let Some(file @ &LabelFile { name, classes, .. }) = LABELS.iter().find(is_wanted) else {
        return Err(Error::Usage(format!("--label {wanted}: IGB's labels are 19 and 2K")));
    };
    let (path, paper) =
        (root.join(format!("paper/node_label_{name}.npy")), builder.node_type("paper", root)?);
    let papers = u64::from(builder.count(paper));
    let lengths = file.lengths(papers);
    let guess = |bytes| {
        let ways = [Dtype::F32, Dtype::I64].map(|dtype| lengths.map(|rows| (dtype, rows)));
        let fits = |&(dtype, rows): &(Dtype, u64)| rows * dtype.size() as u64 == bytes;
        ways.into_iter().flatten().find(fits).map(|(dtype, rows)| (dtype, vec![rows]))
    };
    let mut labels = LabelRows::read(open(&path, guess)?.into(), builder)?;
    if !lengths.contains(&(labels.rows() as u64)) {
        builder.expect_rows(paper, labels.rows() as u64, &path)?;
    }
    labels.resize(file.labelled(papers) as usize);
    labels.resize(papers as usize);
    builder.notes.push(format!("the labels are those with {classes} classes (--label 19 or 2K)"));
    add_task(
        builder,
        TaskParts { declared: Some((classes, &path)), ..TaskParts::new(paper, labels, None) },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_padding_after_igb_full_s_2k_labels_is_accepted_and_not_taken_for_labels() {
        let [_, two_k] = &LABELS;
        assert_eq!(two_k.labelled(PAPERS_IN_FULL), 153_383_374);
        assert!(two_k.lengths(PAPERS_IN_FULL).contains(&157_675_969));
        assert_eq!(two_k.labelled(100_000), 100_000);
    }
}
