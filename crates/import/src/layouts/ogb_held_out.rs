//! The validation or test pairs of a link set of OGB, with their negatives. They are kept as OGB has
//! them, even where one repeats a training pair, so that scores compare with the published ones.

use std::collections::HashMap;

use graphmill_dataset::{ArrayEntry, End, Pair, Split};

use crate::builder::Builder;
use crate::files::{ArrayFile, Numbers, Object, TorchFile};
use crate::links::{LinkSplit, Target};
use crate::{Result, invalid};

/// The keys of the sources and of the destinations, where those are two arrays. With `_neg` after
/// it, each is the key of a row of wrong ends for every pair.
const END_KEYS: [[&str; 2]; 2] = [["source_node", "target_node"], ["head", "tail"]];

pub(super) struct HeldOut<'a, 'b> {
    pub file: &'a TorchFile,
    /// The dict of one split.
    pub arrays: Object<'a>,
    pub targets: &'a [Target],
    /// By OGB's number of a relation, its place among the targets. A plain graph has no numbers.
    pub places: Option<&'a HashMap<i64, u32>>,
    pub builder: &'a Builder<'b>,
}

impl HeldOut<'_, '_> {
    pub fn read(&self, split: Split) -> Result<LinkSplit> {
        if self.places.is_none() && self.has("edge") {
            let negatives = self.has("edge_neg").then(|| self.pairs("edge_neg")).transpose()?;
            return Ok(LinkSplit { pairs: self.pairs("edge")?, negatives, ..LinkSplit::default() });
        }
        let Some([sources, destinations]) = END_KEYS.into_iter().find(|it| self.has(it[0])) else {
            let problem = "expected pairs as 'edge' or 'source_node', or triples as 'head'";
            return Err(invalid(&self.file.path, problem));
        };
        let pairs = self.pairs_from_ends(sources, destinations)?;
        Ok(LinkSplit {
            wrong_sources: self.write_wrong_ends(sources, End::Source, &pairs, split)?,
            wrong_destinations: self.write_wrong_ends(
                destinations,
                End::Destination,
                &pairs,
                split,
            )?,
            negatives: None,
            pairs,
        })
    }

    fn has(&self, key: &str) -> bool {
        self.arrays.get(key).is_some()
    }

    fn array(&self, key: &str) -> Result<ArrayFile> {
        Ok(self.file.array_at(self.arrays, key)?.named(key))
    }

    /// The same, if it has a row for each of that many `pairs`.
    fn array_per_pair(&self, key: &str, pairs: usize) -> Result<Numbers> {
        let array = self.array(key)?;
        match array.size()?.0 {
            rows if rows == pairs as u64 => Ok(array.into()),
            rows => Err(invalid(array.path, format!("{rows} rows for {pairs} pairs"))),
        }
    }

    /// The number of nodes that one `end` of `pair` can be.
    fn count(&self, pair: &Pair, end: End) -> u32 {
        self.builder.ends(&self.targets[pair.relation as usize].triplet)[end as usize]
    }

    /// A table of pairs of a plain graph.
    fn pairs(&self, key: &str) -> Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        let counts = [self.builder.count(0); 2];
        Numbers::from(self.array(key)?).read_edges(
            counts,
            self.builder.monitor(),
            |source, destination| {
                pairs.push(Pair { relation: 0, source, destination });
                Ok(())
            },
        )?;
        Ok(pairs)
    }

    fn pairs_from_ends(&self, sources: &str, destinations: &str) -> Result<Vec<Pair>> {
        let count = self.array(sources)?.size()?.0 as usize;
        let monitor = self.builder.monitor();
        let mut pairs = vec![Pair { relation: 0, source: 0, destination: 0 }; count];
        if let Some(places) = self.places {
            self.array_per_pair("relation", count)?.read::<i64>(
                monitor,
                "reading splits",
                |chunk| {
                    chunk.expect_width(1, "the number of a relation")?;
                    for (at, number) in chunk.values.iter().enumerate() {
                        let unknown =
                            || chunk.error(at, format!("no training edge has relation {number}"));
                        pairs[chunk.first_row as usize + at].relation =
                            *places.get(number).ok_or_else(unknown)?;
                    }
                    Ok(())
                },
            )?;
        }
        for (key, end) in [(sources, End::Source), (destinations, End::Destination)] {
            self.array_per_pair(key, count)?.read::<i64>(monitor, "reading splits", |chunk| {
                chunk.expect_width(1, "one node id")?;
                for at in 0..chunk.values.len() {
                    let pair = &mut pairs[chunk.first_row as usize + at];
                    let node = chunk.node(at, self.count(pair, end))?;
                    match end {
                        End::Source => pair.source = node,
                        End::Destination => pair.destination = node,
                    }
                }
                Ok(())
            })?;
        }
        Ok(pairs)
    }

    /// Writes the nodes that stand in for one `end`, whose own array is `key`, if there are any.
    fn write_wrong_ends(
        &self,
        key: &str,
        end: End,
        pairs: &[Pair],
        split: Split,
    ) -> Result<Option<ArrayEntry>> {
        let key = format!("{key}_neg");
        if !self.has(&key) {
            return Ok(None);
        }
        let mut table = self.array_per_pair(&key, pairs.len())?;
        let width = table.width()?;
        let mut writer = self.builder.writer.link_wrong_ends(split, end)?;
        let mut nodes = Vec::new();
        table.read::<i64>(self.builder.monitor(), "reading negatives", |chunk| {
            nodes.clear();
            let own_pairs = &pairs[chunk.first_row as usize..];
            for (first, pair) in (0..chunk.values.len()).step_by(width).zip(own_pairs) {
                let count = self.count(pair, end);
                for at in first..first + width {
                    nodes.push(chunk.node(at, count)?);
                }
            }
            Ok(writer.append(&nodes)?)
        })?;
        Ok(Some(writer.finish(Some(width))?))
    }
}
