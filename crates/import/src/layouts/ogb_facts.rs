//! What OGB keeps in its Python package (`master.csv`) and not in a data set's folder.

use std::path::Path;

pub(super) struct Facts {
    pub name: &'static str,
    /// The folder in its archive.
    top: &'static str,
    pub split: &'static str,
    /// Classes, or labels of a multi-label task.
    pub classes: u64,
    pub metric: &'static str,
    /// The graph is undirected, and each edge is stored once.
    pub adds_inverse_edges: bool,
}

const fn facts(
    [name, top, split, metric]: [&'static str; 4],
    classes: u64,
    adds_inverse_edges: bool,
) -> Facts {
    Facts { name, top, split, classes, metric, adds_inverse_edges }
}

static SETS: [Facts; 5] = [
    facts(["ogbn-arxiv", "arxiv", "time", "accuracy"], 40, false),
    facts(["ogbn-products", "products", "sales_ranking", "accuracy"], 47, true),
    facts(["ogbn-proteins", "proteins", "species", "roc-auc"], 112, true),
    facts(["ogbn-mag", "mag", "time", "accuracy"], 349, false),
    facts(["ogbn-papers100M", "papers100M-bin", "time", "accuracy"], 172, false),
];

impl Facts {
    /// Recognises a folder by the name that OGB's loader gives it, or by the name that it has in
    /// the archive together with OGB's release marker.
    pub fn of(folder: &Path) -> Option<&'static Self> {
        let folder = folder.canonicalize().ok()?;
        let name = folder.file_name()?.to_str()?.replace('_', "-");
        let name = name.trim_end_matches("-pyg").trim_end_matches("-dgl");
        let is_release = (1..=9).any(|it| folder.join(format!("RELEASE_v{it}.txt")).exists());
        SETS.iter().find(|it| name.eq_ignore_ascii_case(it.name) || (is_release && name == it.top))
    }
}
