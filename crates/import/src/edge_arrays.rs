//! Edges whose features, weights and times are arrays with a row for each.

use std::path::Path;

use graphmill_dataset::{MAX_NODES, RowsOf};

use crate::builder::{Builder, Triplet};
use crate::carrying::{BYTES_PER_ROW, CarryingEdges, weight_problem};
use crate::files::Numbers;
use crate::times::RowTimes;
use crate::{Error, ImportOptions, Result, invalid};

/// What the edges of one relation carry.
#[derive(Default)]
pub(crate) struct EdgeArrays {
    pub features: Option<Numbers>,
    pub weights: Option<Numbers>,
    pub times: Option<Numbers>,
}

/// Finds an array of one node type or one relation by its name.
type Open<'a> = &'a dyn Fn(&str) -> Result<Option<Numbers>>;

/// The arrays that the options name. In a typed graph, each serves the types that have it.
pub(crate) struct NamedArrays {
    edge_features: Named,
    edge_weight: Named,
    edge_time: Named,
    node_time: Named,
}

struct Named {
    flag: &'static str,
    name: Option<String>,
    is_found: bool,
}

impl Named {
    fn open(&mut self, open: Open<'_>) -> Result<Option<Numbers>> {
        let array = self.name.as_deref().map_or(Ok(None), open)?;
        self.is_found |= array.is_some();
        Ok(array)
    }
}

impl NamedArrays {
    pub fn of(options: &ImportOptions) -> Result<Self> {
        options.refuse(&["--edge-label", "--edge-known"], "a source that is not tables")?;
        if options.edge_features.len() > 1 {
            return Err(Error::Usage("--edge-features takes one array of this source".into()));
        }
        let named =
            |flag, name: Option<&String>| Named { flag, name: name.cloned(), is_found: false };
        Ok(Self {
            edge_features: named("--edge-features", options.edge_features.first()),
            edge_weight: named("--edge-weight", options.edge_weight.as_ref()),
            edge_time: named("--edge-time", options.edge_time.as_ref()),
            node_time: named("--node-time", options.node_time.as_ref()),
        })
    }

    pub fn of_edges(&mut self, open: Open<'_>) -> Result<EdgeArrays> {
        Ok(EdgeArrays {
            features: self.edge_features.open(open)?,
            weights: self.edge_weight.open(open)?,
            times: self.edge_time.open(open)?,
        })
    }

    /// Stores the times of one node type, if it has that array.
    pub fn add_times(
        &mut self,
        node_type: usize,
        open: Open<'_>,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        self.node_time.open(open)?.map_or(Ok(()), |table| builder.add_node_times(node_type, table))
    }

    fn all(&self) -> [&Named; 4] {
        [&self.edge_features, &self.edge_weight, &self.edge_time, &self.node_time]
    }

    pub fn includes(&self, name: &str) -> bool {
        self.all().iter().any(|named| named.name.as_deref() == Some(name))
    }

    /// Fails if one of them has not been found.
    pub fn check_found(&self) -> Result<()> {
        for Named { flag, name, is_found } in self.all() {
            if let Some(name) = name.as_ref().filter(|_| !is_found) {
                return Err(Error::Usage(format!("{flag} {name}: the source has no such array")));
            }
        }
        Ok(())
    }
}

impl EdgeArrays {
    pub fn is_empty(&self) -> bool {
        self.features.is_none() && self.weights.is_none() && self.times.is_none()
    }
}

fn read_weights(table: Numbers, builder: &Builder<'_>) -> Result<Vec<f32>> {
    let mut weights = Vec::new();
    table.read::<f32>(builder.monitor(), "reading weights", |chunk| {
        chunk.expect_width(1, "one weight")?;
        for (at, &weight) in chunk.values.iter().enumerate() {
            if let Some(problem) = weight_problem(weight) {
                return Err(chunk.error(at, format!("{weight} {problem}")));
            }
        }
        weights.extend(chunk.values);
        Ok(())
    })?;
    Ok(weights)
}

impl Builder<'_> {
    /// Stores a table of `source, destination` rows, and what they carry.
    pub fn add_edges_with(
        &mut self,
        triplet: Triplet,
        table: Numbers,
        data: EdgeArrays,
    ) -> Result<()> {
        if data.is_empty() {
            self.add_edges(triplet, table);
            return Ok(());
        }
        let ends = self.read_ends(&triplet, table)?;
        let expect_rows = |rows: usize, path: &Path| match ends.len() {
            count if count == rows => Ok(()),
            count => Err(invalid(path, format!("{rows} rows, but there are {count} edges"))),
        };
        let has_table = data.features.is_some() || data.times.is_some();
        let name = self.full_name(&triplet);
        let table = has_table.then(|| self.writer.add_edge_table(&name, ends.len() as u32));
        if let Some((table, features)) = table.zip(data.features) {
            self.add_features_of(RowsOf::Edges(table), features)?;
        }
        let mut times = None;
        if let Some((table, numbers)) = table.zip(data.times) {
            let path = numbers.path().to_owned();
            let read = times.insert(RowTimes::read(numbers, self)?);
            expect_rows(read.values.len(), &path)?;
            self.agree_on_scale(read, &path)?;
            self.set_times(RowsOf::Edges(table), read)?;
        }
        let mut weights = None;
        if let Some(numbers) = data.weights {
            let path = numbers.path().to_owned();
            expect_rows(weights.insert(read_weights(numbers, self)?).len(), &path)?;
        }
        let times = times.as_ref().map(|times| &*times.values);
        let edges =
            CarryingEdges { ends: &ends, times, weights: weights.as_deref(), table, columns: None };
        self.add_carrying(triplet, &edges).map(drop)
    }

    fn read_ends(&self, triplet: &Triplet, table: Numbers) -> Result<Vec<[u32; 2]>> {
        let path = table.path().to_owned();
        let check = |rows: u64| match rows {
            ..=MAX_NODES => {
                self.budget().spare(rows * BYTES_PER_ROW, "holding the edges").map(drop)
            }
            _ => {
                Err(invalid(&path, format!("over the limit of {MAX_NODES} edges that carry data")))
            }
        };
        check(table.rows().unwrap_or(0))?;
        let mut ends = Vec::new();
        table.read_edges(self.ends(triplet), self.monitor(), |source, destination| {
            ends.push([source, destination]);
            if ends.len() == ends.capacity() { check(ends.len() as u64) } else { Ok(()) }
        })?;
        check(ends.len() as u64).map(|()| ends)
    }
}
