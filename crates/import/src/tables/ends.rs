//! Which two columns of a table are the ends of its edges.

use graphmill_dataset::{Dataset, Relation};

use super::names::{self, USUAL_SPLIT_COLUMN};
use super::schema::{EdgeTable, Schema};
use super::table::Table;
use crate::{Error, Result, invalid};

const KEYS: [&str; 2] = ["src", "dst"];

/// The columns that held the ends of `spec`, whose triplet is `names`, in the data set of `--like`.
pub(super) fn earlier_ends<'a>(
    like: Option<&'a Dataset>,
    spec: &EdgeTable,
    names: [&str; 3],
) -> Option<&'a [String; 2]> {
    let earlier = like?;
    let type_name = |node_type: usize| earlier.node_types()[node_type].name.as_str();
    let is_of_table = |relation: &Relation<'_>| {
        let has_name = spec.relation.is_some() || relation.name == names[1];
        has_name && [relation.source, relation.destination].map(type_name) == [names[0], names[2]]
    };
    earlier.edge_columns(earlier.graph().relations.iter().position(is_of_table)?)
}

fn is_split(edges: &EdgeTable) -> bool {
    edges.target || edges.label.is_some()
}

/// The columns that are known to hold something else: the relation, the split or an edge's data.
fn other_columns(table: &Table, schema: &Schema, spec: &EdgeTable) -> Vec<usize> {
    let names = other_names(schema, spec).chain(is_split(spec).then_some(USUAL_SPLIT_COLUMN));
    names.filter_map(|name| table.column(name, "").ok()).collect()
}

/// What the user calls those columns.
pub(super) fn other_names<'a>(
    schema: &'a Schema,
    spec: &'a EdgeTable,
) -> impl Iterator<Item = &'a str> {
    let of_split = schema.split_column.iter().chain(&schema.split_by).filter(|_| is_split(spec));
    spec.relation.iter().chain(spec.data_columns()).chain(of_split).map(|name| name.0.as_str())
}

pub(super) fn end_columns(
    table: &Table,
    schema: &Schema,
    spec: &EdgeTable,
    earlier: Option<&[String; 2]>,
) -> Result<[usize; 2]> {
    let taken = other_columns(table, schema, spec);
    let real: Vec<_> = (0..table.names.len())
        .filter(|&it| table.names.len() == 2 || !(table.is_added_index(it) || taken.contains(&it)))
        .collect();
    let [source, _, destination] = schema.triplet(spec)?;
    // Two columns for a task on nodes have always been taken in their order.
    let goes_by_types = source != destination && (spec.target || spec.has_data() || real.len() > 2);
    let named_as_type = |end: usize| {
        let is_named =
            |&it: &usize| names::is_of_type(&table.names[it], [source, destination][end]);
        real.iter().copied().find(is_named).filter(|_| goes_by_types)
    };
    let find = |end: usize| match [&spec.src, &spec.dst][end] {
        Some(name) => table.column(&name.0, &schema.flag(KEYS[end])).map(Some),
        None => {
            let mut named = (0..table.names.len()).filter(|&it| {
                let (name, are_two) = (&table.names[it], real.len() == 2);
                names::edge_end(name).or_else(|| names::hinted_end(name).filter(|_| are_two))
                    == Some(end)
            });
            let only = named.next().filter(|_| named.next().is_none());
            let of_neo4j = || table.names.iter().position(|it| names::neo4j_end(it) == Some(end));
            let as_earlier = earlier.and_then(|it| table.named(&it[end]));
            Ok(as_earlier.or(only).or_else(of_neo4j).or_else(|| named_as_type(end)))
        }
    };
    let [src, dst] = KEYS.map(|key| schema.flag(key));
    match (find(0)?, find(1)?, &real[..]) {
        (Some(a), Some(b), _) if a == b => {
            Err(Error::Usage(format!("{src} and {dst} are both {}", table.title(a))))
        }
        (Some(a), Some(b), _) | (None, None, &[a, b]) => {
            Ok([table.readable(a)?, table.readable(b)?])
        }
        (Some(one), None, &[a, b]) if real.contains(&one) => {
            Ok([one, table.readable(a + b - one)?])
        }
        (None, Some(one), &[a, b]) if real.contains(&one) => {
            Ok([table.readable(a + b - one)?, one])
        }
        _ if table.names.len() < 2 => Err(invalid(
            &table.path,
            format!(
                "edges need two columns, and there is one; {} says what separates them, such as ; or ::",
                schema.flag("delimiter")
            ),
        )),
        _ => Err(Error::Usage(format!(
            "{}: say which columns are an edge's ends with {src} and {dst}; {}",
            table.path.display(),
            table.listing()
        ))),
    }
}
