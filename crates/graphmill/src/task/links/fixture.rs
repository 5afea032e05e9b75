//! Small data sets of links for the tests, imported from the text of their table.

use tempfile::TempDir;

use super::{LinkRecord, Links};
use crate::data::Data;
use crate::{Context, ImportOptions, Tables, TaskType};

pub(crate) struct Fixture {
    pub context: Context,
    pub data: Data,
    _folder: TempDir,
}

impl Fixture {
    /// `edges` is a table with a header, whose rows are separated by blanks.
    pub fn new(edges: &str, change: impl FnOnce(&mut Tables)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let context = Context::new(Some(1)).unwrap().with_cache(folder.path().join("cache"));
        let path = folder.path().join("edges.csv");
        std::fs::write(&path, edges.split_whitespace().collect::<Vec<_>>().join("\n")).unwrap();
        let mut tables = Tables::default();
        tables.edges = path;
        change(&mut tables);
        let mut options = ImportOptions::default();
        options.task = Some(TaskType::Link);
        let out = folder.path().join("data");
        crate::import_tables(&context, &tables, &out, &options).unwrap();
        Self { data: Data::open(&context, &out).unwrap(), context, _folder: folder }
    }

    /// With users as the sources, and items as the destinations.
    pub fn of_purchases(edges: &str) -> Self {
        Self::new(edges, |tables| {
            tables.src_type = Some("user".into());
            tables.dst_type = Some("item".into());
        })
    }

    pub fn links(&self) -> Links<'_> {
        let dataset = &self.data.dataset;
        Links::new(&LinkRecord::of(dataset, dataset.links().unwrap()), dataset).unwrap()
    }

    /// The place of the node with this `id`, which no other node has.
    pub fn place(&self, id: &str) -> u32 {
        let links = self.links();
        (0..links.place_count()).find(|&it| links.id_at(it).unwrap().to_string() == id).unwrap()
    }
}
