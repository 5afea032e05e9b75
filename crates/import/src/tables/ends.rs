//! Which two columns of a table are the ends of its edges.

use graphmill_dataset::Dataset;

use super::names;
use super::schema::{EdgeTable, Schema};
use super::table::Table;
use crate::{Error, Result, invalid};

const KEYS: [&str; 2] = ["src", "dst"];

/// The columns that held the ends of the relation `names` in the data set of `--like`.
pub(super) fn earlier_ends<'a>(
    like: Option<&'a Dataset>,
    names: [&str; 3],
) -> Option<&'a [String; 2]> {
    let earlier = like?;
    let mut relations = 0..earlier.graph().relations.len();
    earlier.edge_columns(relations.find(|&id| earlier.triplet(id) == names.join(":"))?)
}

pub(super) fn end_columns(
    table: &Table,
    schema: &Schema,
    spec: &EdgeTable,
    earlier: Option<&[String; 2]>,
) -> Result<[usize; 2]> {
    let real: Vec<_> = (0..table.names.len())
        .filter(|&it| table.names.len() == 2 || !table.is_added_index(it))
        .collect();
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
            Ok(earlier.and_then(|it| table.named(&it[end])).or(only).or_else(of_neo4j))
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
