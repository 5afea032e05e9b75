//! A graph whose edges are spread over any number of relations.

use std::path::Path;

use graphmill_base::{Key, Purpose, Result};
use graphmill_dataset::{CscBuf, DatasetWriter, Labels, NewTask, RowsOf};

const CLASSES: u32 = 3;
const WIDTH: u32 = 8;
const TAGS: u32 = 30;

/// Items with features and classes, and edges that mostly stay within a class.
#[derive(Clone, Copy, Debug)]
pub struct ManyRelations {
    /// The number of items.
    pub items: u32,
    /// The number of relations. The last has no edge, and the first a quarter of all.
    pub relations: usize,
    /// The number of edges. One in sixteen points to item 0.
    pub edges: usize,
    /// Whether some relations lead from or to a second node type, which has no features.
    pub has_tags: bool,
}

impl ManyRelations {
    /// The source type and the destination type of `relation`.
    pub fn ends(&self, relation: usize) -> [usize; 2] {
        match relation % 5 {
            3 if self.has_tags => [1, 0],
            4 if self.has_tags => [0, 1],
            _ => [0, 0],
        }
    }

    /// The lists of each relation.
    pub fn lists(&self) -> Vec<CscBuf> {
        let counts = [self.items, TAGS];
        let mut edges = vec![Vec::new(); self.relations];
        for edge in 0..self.edges {
            let key = Key::new(Purpose::Generate, 11).with(edge as u64);
            let draw = |part: u64, count: u32| key.with(part).below(count.into()) as u32;
            let relation = if draw(0, 4) == 0 { 0 } else { draw(1, self.relations as u32 - 1) };
            let [sources, destinations] = self.ends(relation as usize).map(|it| counts[it]);
            let destination = if draw(2, 16) == 0 { 0 } else { draw(3, destinations) };
            let source = draw(4, sources / CLASSES) * CLASSES + destination % CLASSES;
            edges[relation as usize].push((source, destination));
        }
        let sort = |(relation, edges)| CscBuf::from_edges(counts[self.ends(relation)[1]], edges);
        edges.into_iter().enumerate().map(sort).collect()
    }

    /// All but the last step of writing the data set to `path`.
    pub fn writer(&self, path: &Path) -> Result<DatasetWriter> {
        let mut writer = DatasetWriter::create(path, "relations")?;
        let items = writer.add_node_type("item", self.items);
        if self.has_tags {
            writer.add_node_type("tag", TAGS);
        }
        let value = |at: u32| {
            let noise = Key::new(Purpose::Generate, 12).with(at.into()).signed_unit();
            noise + f32::from(at % WIDTH == at / WIDTH % CLASSES)
        };
        let mut rows = writer.features(RowsOf::Nodes(items))?;
        rows.append(&(0..self.items * WIDTH).map(value).collect::<Vec<_>>())?;
        writer.set_features(RowsOf::Nodes(items), rows, WIDTH as usize)?;

        for (number, lists) in self.lists().iter().enumerate() {
            let [source, destination] = self.ends(number);
            let mut relation = writer.relation(source, &format!("r{number}"), destination)?;
            relation.append(lists.view())?;
            writer.add_relation(relation)?;
        }

        let classes: Vec<_> = (0..self.items).map(|item| (item % CLASSES) as i32).collect();
        let mut splits: [Vec<u32>; 3] = Default::default();
        (0..self.items).for_each(|item| splits[[0, 0, 1, 2][item as usize % 4]].push(item));
        writer.set_task(NewTask {
            node_type: items,
            classes: CLASSES as usize,
            class_names: None,
            labels: Labels::Classes(&classes),
            splits: splits.each_ref().map(Vec::as_slice),
        })?;
        Ok(writer)
    }

    /// Writes the data set to `path`.
    pub fn write(&self, path: &Path) -> Result<graphmill_dataset::Dataset> {
        self.writer(path)?.finish(true)
    }
}
