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
    pub fn of(folder: &Path) -> Option<&'static Self> {
        SETS.iter().find(|it| is_folder_of(folder, it.name, it.top))
    }
}

/// The same for a set whose task is on links.
pub(super) struct LinkFacts {
    pub name: &'static str,
    top: &'static str,
    pub split: &'static str,
    pub metric: &'static str,
    pub adds_inverse_edges: bool,
}

const fn link_facts(
    [name, top, split, metric]: [&'static str; 4],
    adds_inverse_edges: bool,
) -> LinkFacts {
    LinkFacts { name, top, split, metric, adds_inverse_edges }
}

static LINK_SETS: [LinkFacts; 6] = [
    link_facts(["ogbl-collab", "collab", "time", "hits@50"], true),
    link_facts(["ogbl-ppa", "ppassoc", "throughput", "hits@100"], true),
    link_facts(["ogbl-ddi", "ddi", "target", "hits@20"], true),
    link_facts(["ogbl-citation2", "citation-v2", "time", "mrr"], false),
    link_facts(["ogbl-biokg", "biokg", "random", "mrr"], false),
    link_facts(["ogbl-wikikg2", "wikikg-v2", "time", "mrr"], false),
];

impl LinkFacts {
    pub fn of(folder: &Path) -> Option<&'static Self> {
        LINK_SETS.iter().find(|it| is_folder_of(folder, it.name, it.top))
    }
}

/// Recognises a folder by the `name` that OGB's loader gives it, or by the name that it has at the
/// `top` of the archive together with OGB's release marker.
fn is_folder_of(folder: &Path, name: &str, top: &str) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    let own = folder.file_name().unwrap_or_default().to_string_lossy().replace('_', "-");
    let own = own.trim_end_matches("-pyg").trim_end_matches("-dgl");
    let is_release = || (1..=9).any(|it| folder.join(format!("RELEASE_v{it}.txt")).exists());
    own.eq_ignore_ascii_case(name) || (own == top && is_release())
}
