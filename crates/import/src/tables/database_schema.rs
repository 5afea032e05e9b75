//! Settling and checking what a schema says of times, of keys, and of the data of edges.

use std::path::Path;

use super::names;
use super::schema::{ColumnName, EdgeTable, NodeTable, Schema};
use crate::{Error, ImportOptions, Result, TaskType, invalid};

impl NodeTable {
    /// The options that say how some columns are encoded.
    fn encoding_lists(&mut self) -> [&mut Vec<ColumnName>; 9] {
        [
            &mut self.numbers,
            &mut self.categories,
            &mut self.commonest,
            &mut self.lists,
            &mut self.text,
            &mut self.times,
            &mut self.skewed,
            &mut self.center,
            &mut self.mark_missing,
        ]
    }

    /// Hands over to `edges` what the flags say about the encoding of their features.
    fn share_encodings(&mut self, edges: &mut Self) {
        let features = edges.features.clone().unwrap_or_default();
        let is_of_edges =
            |name: &mut ColumnName| features.iter().any(|it| names::same(&it.0, &name.0));
        for (own, theirs) in self.encoding_lists().into_iter().zip(edges.encoding_lists()) {
            theirs.extend(own.extract_if(.., is_of_edges));
        }
        if !edges.text.is_empty() {
            edges.text_width = self.text_width;
            self.text_width = self.text_width.filter(|_| !self.text.is_empty());
        }
        edges.decimal = self.decimal;
        self.decimal = self.decimal.filter(|_| self.file.is_some() || self.node_features.is_some());
    }
}

impl EdgeTable {
    /// The columns beside the ends that it makes use of.
    pub(super) fn data_columns(&self) -> impl Iterator<Item = &ColumnName> {
        let single = [&self.label, &self.time, &self.weight].into_iter().flatten();
        let lists = [&self.features, &self.known, &self.numbers, &self.categories, &self.commonest];
        let more = [&self.lists, &self.text, &self.times, &self.skewed, &self.center];
        single.chain(lists.into_iter().chain(more).flatten())
    }

    pub(super) fn has_data(&self) -> bool {
        self.data_columns().next().is_some()
    }

    /// Whether its edges carry more than weights.
    pub(super) fn has_rows(&self) -> bool {
        self.data_columns().count() > usize::from(self.weight.is_some())
    }

    fn take_flags(&mut self, options: &ImportOptions) {
        let one = |name: &Option<String>| name.clone().map(ColumnName);
        self.label = one(&options.edge_label).or(self.label.take());
        self.weight = one(&options.edge_weight).or(self.weight.take());
        self.time = one(&options.edge_time).or(self.time.take());
        for (own, given) in
            [(&mut self.features, &options.edge_features), (&mut self.known, &options.edge_known)]
        {
            if !given.is_empty() {
                *own = given.iter().cloned().map(ColumnName).collect();
            }
        }
    }

    fn as_rows(&self, name: String) -> NodeTable {
        NodeTable {
            r#type: Some(name),
            file: Some(self.file.clone()),
            time: self.time.clone(),
            label: self.label.clone(),
            unlabelled: self.unlabelled.clone(),
            features: Some([&self.features[..], &self.known].concat()),
            numbers: self.numbers.clone(),
            categories: self.categories.clone(),
            commonest: self.commonest.clone(),
            lists: self.lists.clone(),
            text: self.text.clone(),
            times: self.times.clone(),
            skewed: self.skewed.clone(),
            center: self.center.clone(),
            text_width: self.text_width,
            decimal: self.decimal,
            is_of_others: true,
            ..NodeTable::default()
        }
    }
}

impl Schema {
    /// The file that messages about the whole of it name.
    pub(super) fn place(&self) -> &Path {
        self.origin.as_deref().unwrap_or_else(|| &self.edges[0].file)
    }

    pub(super) fn has_keys(&self) -> bool {
        self.nodes.iter().any(|nodes| !nodes.foreign_keys.is_empty())
    }

    pub(super) fn has_times(&self) -> bool {
        self.nodes.iter().any(|it| it.time.is_some())
            || self.edges.iter().any(|it| it.time.is_some())
    }

    /// Whether the labels come from anywhere but a table of nodes.
    pub(super) fn has_other_labels(&self) -> bool {
        self.examples.is_some()
            || self.forecast.is_some()
            || self.edges.iter().any(|it| it.label.is_some())
    }

    /// Whether anything else names nodes of `table` by their ids.
    pub(super) fn refers_to(&self, table: &NodeTable) -> bool {
        let mut names = Vec::new();
        names.extend(self.nodes.iter().flat_map(|it| it.foreign_keys.values()).map(String::as_str));
        names.extend(self.examples.iter().map(|it| it.r#type.as_str()));
        names.extend(self.forecast.iter().map(|it| it.r#type.as_str()));
        names.extend(
            self.edges.iter().flat_map(|it| self.triplet(it)).flat_map(|it| [it[0], it[2]]),
        );
        names.contains(&table.type_name())
    }

    /// The first table with times that a key of `table` points to, if that has none itself.
    pub(super) fn timed_parent<'a>(&self, table: &'a NodeTable) -> Option<&'a str> {
        let has_times =
            |name: &&str| self.nodes.iter().any(|it| it.type_name() == *name && it.time.is_some());
        table
            .foreign_keys
            .values()
            .map(String::as_str)
            .find(has_times)
            .filter(|_| table.time.is_none())
    }

    /// Gives the flags of times and of edge data to the tables that they are for.
    pub(super) fn settle_data(&mut self, options: &ImportOptions) -> Result<()> {
        match &mut self.edges[..] {
            [only] => only.take_flags(options),
            _ => options.refuse(
                &[
                    "--edge-label",
                    "--edge-features",
                    "--edge-known",
                    "--edge-weight",
                    "--edge-time",
                ],
                "a schema that has not just one table of edges; give the key there",
            )?,
        }
        match &mut self.nodes[..] {
            [only] => only.time = options.node_time.clone().map(ColumnName).or(only.time.take()),
            _ => options.refuse(
                &["--node-time"],
                "a schema that has not just one table of nodes; give `time` there",
            )?,
        }
        for at in 0..self.edges.len() {
            let mut rows = self.edges[at].as_rows(self.triplet(&self.edges[at])?.join(":"));
            if self.origin.is_none() && self.edges[at].has_data() {
                self.nodes[0].share_encodings(&mut rows);
            }
            self.edges[at].rows = rows;
        }
        // The lines of an order are not there before the order is. A table that others point to
        // may be older than what its keys name, as a product is older than its present supplier.
        for at in 0..self.nodes.len() {
            let table = &self.nodes[at];
            self.nodes[at].takes_times = self.timed_parent(table).is_some()
                && table.label.is_none()
                && !self.refers_to(table);
        }
        if let Some(examples) = &mut self.examples {
            examples.rows = NodeTable {
                file: Some(examples.file.clone()),
                time: Some(examples.time.clone()),
                label: Some(examples.label.clone()),
                unlabelled: examples.unlabelled.clone(),
                features: Some(Vec::new()),
                is_of_others: true,
                ..NodeTable::default()
            };
        }
        Ok(())
    }

    /// Refuses what cannot go together, before any table is read.
    pub(super) fn check_database(&self, options: &ImportOptions) -> Result<()> {
        let listed: Vec<_> =
            self.nodes.iter().filter(|it| it.file.is_some()).map(NodeTable::type_name).collect();
        for table in &self.nodes {
            if let Some((key, other)) =
                table.foreign_keys.iter().find(|(_, it)| !listed.contains(&it.as_str()))
            {
                let (name, listed) = (table.type_name(), listed.join(", "));
                let problem = format!(
                    "the foreign key '{key}' of '{name}' points to '{other}', which is no table; the \
                     tables are {listed}"
                );
                return Err(invalid(self.place(), problem));
            }
        }
        self.check_goal(options)?;
        self.edges.iter().try_for_each(|edges| self.check_edge_data(edges))
    }

    fn check_goal(&self, options: &ImportOptions) -> Result<()> {
        let mut goals = Vec::new();
        goals.extend(self.nodes.iter().filter(|it| it.label.is_some()).map(|_| "a label of nodes"));
        goals.extend(self.edges.iter().filter(|it| it.label.is_some()).map(|_| "a label of edges"));
        goals.extend(self.examples.iter().map(|_| "[examples]"));
        goals.extend(self.forecast.iter().map(|_| "[forecast]"));
        goals.extend((options.task == Some(TaskType::Link)).then_some("a task on links"));
        let problem = match goals[..] {
            [one, other, ..] => {
                format!("there are both {one} and {other}; graphmill trains on one")
            }
            [goal @ ("[examples]" | "[forecast]")] if !self.has_times() => {
                format!("{goal} needs a table with a `time`, or every example would see the future")
            }
            _ => return Ok(()),
        };
        Err(invalid(self.place(), problem))
    }

    fn check_edge_data(&self, edges: &EdgeTable) -> Result<()> {
        let flag = |key: &str| self.flag(&format!("edge-{key}"));
        let has_other_data = self.has_times() || self.edges.iter().any(EdgeTable::has_rows);
        let problem = if edges.has_data() && edges.relation.is_some() {
            format!(
                "{} does not go with edges that carry data; give that column to {} instead",
                self.flag("relation"),
                flag("features")
            )
        } else if edges.label.is_none() && !edges.known.is_empty() {
            format!("{} needs {}", flag("known"), flag("label"))
        } else if edges.label.is_none() && !edges.unlabelled.is_empty() {
            format!("{} needs {}", self.flag("unlabelled"), flag("label"))
        } else if edges.time.is_some() && edges.negatives.is_some() {
            format!(
                "{} does not go with links that have times, which draw their own",
                self.flag("negatives")
            )
        } else if edges.time.is_none() && edges.label.is_some() && self.has_times() {
            format!("in a graph with times, labelled edges need {} too", flag("time"))
        } else if edges.time.is_none() && edges.target && (edges.has_data() || has_other_data) {
            format!(
                "with times or data on the edges, the links that are to be predicted need {}, since \
                 nothing else keeps an edge's own data from its prediction",
                flag("time")
            )
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }
}
