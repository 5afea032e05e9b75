//! A column whose values each make a relation.

use std::collections::HashMap;
use std::path::Path;

use graphmill_dataset::{Dataset, Pair};
use rayon::prelude::*;

use super::edges::EdgeRows;
use super::ids::{IdTable, in_id_order};
use super::line::Line;
use super::nodes::Nodes;
use super::schema::Schema;
use super::values::{is_null, without_zero_fraction};
use crate::builder::{Builder, Triplet};
use crate::{Result, shown};

/// A column with more values holds something else, such as ids or times.
const MAX_RELATIONS: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 1000;
/// An edge, and as much again while the list of them grows.
const BYTES_PER_ROW: u64 = 2 * size_of::<Pair>() as u64;

/// The name of the relation that a cell of the column of `--relation` stands for. A colon, which
/// separates the parts of a triplet, and a control character become `_`.
pub fn relation_name(value: &str) -> String {
    let is_forbidden = |letter: char| letter == ':' || letter.is_control();
    without_zero_fraction(value.trim()).replace(is_forbidden, "_")
}

/// Numbers the relations of a table as they come.
pub(super) struct RelationColumn {
    column: usize,
    /// What messages call the column.
    title: String,
    /// Each different cell, and the relation of each.
    cells: IdTable,
    relation_of_cell: Vec<u32>,
    pub names: Vec<String>,
    numbers: HashMap<String, u32>,
    /// By relation, the first cell that named it.
    first_cells: HashMap<u32, String>,
    /// Where the relations come from, if the table cannot add any.
    closed_by: Option<&'static str>,
}

impl RelationColumn {
    /// The column of `rows`, if it has one. Under `--like` it can only name the earlier relations.
    pub fn of(rows: &EdgeRows<'_>, like: Option<&Dataset>) -> Result<Option<Self>> {
        match like {
            Some(earlier) => {
                Self::among(rows, earlier_names(rows, earlier)?, "the earlier data set")
            }
            None => Self::open(rows),
        }
    }

    /// The same, where it can only name one of `names`, which are those of `owner`.
    pub fn among(
        rows: &EdgeRows<'_>,
        names: Vec<String>,
        owner: &'static str,
    ) -> Result<Option<Self>> {
        let numbers = names.iter().cloned().zip(0..).collect();
        Ok(Self::open(rows)?.map(|column| Self {
            names,
            numbers,
            closed_by: Some(owner),
            ..column
        }))
    }

    fn open(rows: &EdgeRows<'_>) -> Result<Option<Self>> {
        let Some(name) = &rows.spec.relation else { return Ok(None) };
        let column = rows.other_column(&name.0, "relation")?;
        Ok(Some(Self {
            column,
            title: rows.table.title(column),
            cells: IdTable::default(),
            relation_of_cell: Vec::new(),
            names: Vec::new(),
            numbers: HashMap::new(),
            first_cells: HashMap::new(),
            closed_by: None,
        }))
    }

    pub fn column(&self) -> usize {
        self.column
    }

    /// Whether the relations were given, and keep their order.
    pub fn is_closed(&self) -> bool {
        self.closed_by.is_some()
    }

    #[inline]
    pub fn relation(&mut self, line: Line<'_>) -> Result<u32> {
        let cell = line.cell(self.column).text();
        match self.cells.node(&cell) {
            Some(known) => Ok(self.relation_of_cell[known as usize]),
            None => self.add(&cell).map_err(|problem| line.error(problem)),
        }
    }

    #[cold]
    fn add(&mut self, cell: &str) -> Result<u32, String> {
        let name = relation_name(cell);
        let title = &self.title;
        if is_null(&name) {
            return Err(format!("{title} is empty, so the edge has no relation"));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("{} in {title} is too long to name a relation", shown(cell)));
        }
        let relation = match (self.numbers.get(&name), self.closed_by) {
            (Some(&known), _) => known,
            (None, Some(owner)) => {
                return Err(format!("{} in {title} is no relation of {owner}", shown(cell)));
            }
            (None, None) if self.names.len() == MAX_RELATIONS => {
                return Err(format!(
                    "{title} has over {MAX_RELATIONS} values, too many for relations"
                ));
            }
            (None, None) => {
                let relation = self.names.len() as u32;
                self.numbers.insert(name.clone(), relation);
                self.names.push(name.clone());
                relation
            }
        };
        let value = without_zero_fraction(cell.trim());
        let first = self.first_cells.entry(relation).or_insert_with(|| value.into());
        if first != value {
            let [first, value, name] = [first, value, &name].map(shown);
            return Err(format!(
                "{first} and {value} would both be the relation {name}; change one"
            ));
        }
        self.cells.add(cell)?;
        self.relation_of_cell.push(relation);
        Ok(relation)
    }

    /// Sorts the relations by name, unless they were given, so that the order of the rows does not
    /// matter. Returns their names, and the new number of each.
    pub fn into_sorted(self) -> (Vec<String>, Vec<u32>) {
        let mut order: Vec<_> = (0..self.names.len()).collect();
        if !self.is_closed() {
            order.sort_by_key(|&at| in_id_order(&self.names[at]));
        }
        let mut new_numbers = vec![0; order.len()];
        (0..).zip(&order).for_each(|(new, &old)| new_numbers[old] = new);
        (order.into_iter().map(|at| self.names[at].clone()).collect(), new_numbers)
    }
}

/// The relations that the table of `rows` made in `earlier`. A reverse has no columns.
fn earlier_names(rows: &EdgeRows<'_>, earlier: &Dataset) -> Result<Vec<String>> {
    let EdgeRows { schema, spec, .. } = rows;
    let [source, _, destination] = schema.triplet(spec)?;
    let of_other_tables = plain_triplets(schema)?;
    let mut names = Vec::new();
    for (number, relation) in earlier.graph().relations.iter().enumerate() {
        let type_name = |node_type: usize| earlier.node_types()[node_type].name.as_str();
        let triplet = [type_name(relation.source), relation.name, type_name(relation.destination)];
        let has_same_ends = [triplet[0], triplet[2]] == [source, destination];
        let is_of_a_table = earlier.edge_columns(number).is_some();
        if has_same_ends && is_of_a_table && !of_other_tables.contains(&triplet) {
            names.push(relation.name.into());
        }
    }
    Ok(names)
}

/// Those of the tables that are one relation each.
fn plain_triplets(schema: &Schema) -> Result<Vec<[&str; 3]>> {
    let plain = schema.edges.iter().filter(|spec| spec.relation.is_none());
    plain.map(|spec| schema.triplet(spec)).collect()
}

/// A table of several relations that only carry messages. One sorter each would cost buffers and a
/// file for every relation, so its edges are held in memory until the nodes are counted.
pub(super) struct Relations {
    names: Vec<String>,
    edges: Vec<Pair>,
}

impl Relations {
    pub fn read(
        rows: &mut EdgeRows<'_>,
        mut column: RelationColumn,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let mut edges = Vec::new();
        rows.set_fate(column.column(), "the relation");
        rows.read(
            nodes,
            builder,
            |rows| rows * BYTES_PER_ROW,
            |line, [source, destination]| {
                edges.push(Pair { relation: column.relation(line)?, source, destination });
                Ok(())
            },
        )?;
        let (names, new_numbers) = column.into_sorted();
        edges.iter_mut().for_each(|edge| edge.relation = new_numbers[edge.relation as usize]);
        edges.par_sort_unstable_by_key(|edge| edge.relation);
        Ok(Self { names, edges })
    }

    /// Writes the relations between the node types `types`, and then any reverses.
    pub fn store(
        self,
        types: [usize; 2],
        columns: &[String; 2],
        origin: &Path,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let [source, destination] = types;
        let held = size_of_val(&self.edges[..]) as u64;
        let rules = builder.rules(source == destination);
        let mut rest = &self.edges[..];
        let mut written = Vec::new();
        for (number, name) in (0..).zip(self.names) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|edge| edge.relation == number));
            let triplet = builder.declare(Triplet { source, name, destination }, origin)?;
            let edges = own.iter().map(|edge| [edge.source, edge.destination]);
            builder.add_held(triplet.clone(), edges, rules, Some(columns.clone()), held)?;
            written.push((triplet, own));
        }
        if source == destination || !builder.is_undirected() {
            return Ok(());
        }
        for (triplet, own) in written {
            let reverse = builder.declare_reverse(&triplet);
            let mut edges: Vec<_> =
                own.iter().map(|edge| [edge.destination, edge.source]).collect();
            // Here, so that the repeats are not counted as dropped a second time.
            if rules.deduplicate {
                edges.sort_unstable();
                edges.dedup();
            }
            builder.add_held(reverse, edges.into_iter(), rules, None, held)?;
        }
        Ok(())
    }
}
