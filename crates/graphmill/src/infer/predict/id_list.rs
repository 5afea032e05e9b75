//! The file of `--ids`: an id per line, or a CSV file with a column `id`.

use std::collections::HashMap;
use std::path::Path;

use graphmill_base::durable;
use graphmill_dataset::{Id, NodeType};

use super::id_index::IdIndex;
use crate::{Error, Result};

/// The nodes that the file names, in its order.
pub(super) fn read(path: &Path, nodes: &NodeType) -> Result<Vec<u32>> {
    let cells =
        cells(&durable::read_text(path)?).map_err(|problem| Error::in_file(path, problem))?;
    let (lines, cells): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
    if cells.is_empty() {
        return Err(Error::in_file(path, "there is no id in the file"));
    }
    find(&cells, nodes, None, |at, problem| {
        Error::in_file(path, format!("line {}: {problem}", lines[at]))
    })
}

/// The node that each of `cells` names. `fail` gets the place of one that names none.
pub(super) fn find(
    cells: &[String],
    nodes: &NodeType,
    index: Option<&IdIndex>,
    fail: impl Fn(usize, String) -> Error,
) -> Result<Vec<u32>> {
    // Without an index, only the ids that are asked for are held, however many nodes there are.
    let mut found = HashMap::new();
    if !nodes.ids.are_positions() && index.is_none() {
        found.extend(cells.iter().flat_map(|cell| readings(cell, nodes)).map(|id| (id, None)));
        for node in 0..nodes.count {
            if let Some(slot) = found.get_mut(&nodes.ids.get(node)?) {
                *slot = Some(node);
            }
        }
    }
    let node_of = |id: Id<'_>| match id {
        Id::Integer(id) if nodes.ids.are_positions() => {
            u32::try_from(id).ok().filter(|&it| it < nodes.count)
        }
        id => match index {
            Some(index) => index.find(nodes, &id),
            None => found.get(&id).copied().flatten(),
        },
    };
    let unknown = |at, cell: &str| {
        let cell: String = cell.chars().take(60).collect();
        let range = match nodes.ids.are_positions() {
            true => format!(": the ids run from 0 to {}", i64::from(nodes.count) - 1),
            false => String::new(),
        };
        fail(at, format!("no '{}' has the id {cell:?}{range}", nodes.name))
    };
    let resolve = |(at, cell): (usize, &String)| {
        readings(cell, nodes).into_iter().find_map(node_of).ok_or_else(|| unknown(at, cell))
    };
    cells.iter().enumerate().map(resolve).collect()
}

/// The ids that a cell may stand for, the most literal first.
fn readings<'a>(cell: &'a str, nodes: &NodeType) -> Vec<Id<'a>> {
    if nodes.ids.are_text() {
        // The last is how `predict` itself writes an id that looks like a formula.
        let texts = [Some(cell), Some(cell.trim()), cell.strip_prefix('\'')];
        return texts.into_iter().flatten().map(|text| Id::Text(text.into())).collect();
    }
    // A column with a gap in it comes out of pandas as floats.
    let whole = cell.trim().strip_suffix(".0").unwrap_or(cell.trim());
    whole.parse().map(Id::Integer).into_iter().collect()
}

/// The cell of each row that holds its id, with its line.
fn cells(text: &str) -> Result<Vec<(u64, String)>, String> {
    let is_header = |cell: &str| cell.trim().eq_ignore_ascii_case("id");
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let has_id_column =
        |&delimiter: &char| first_line.split(delimiter).any(|it| is_header(it.trim_matches('"')));
    let delimiter = [',', '\t', ';'].into_iter().find(has_id_column).unwrap_or(',');
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(delimiter as u8);
    let (mut cells, mut column, mut is_first) = (Vec::new(), None, true);
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|error| error.to_string())?;
        // The reader's position is before any line ends that it skipped.
        let position = record.position().map_or((1, 0), |it| (it.line(), it.byte() as usize));
        let skipped = text.as_bytes()[position.1..].iter().take_while(|it| b"\r\n".contains(it));
        let line = position.0 + skipped.filter(|&&it| it == b'\n').count() as u64;
        if record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if std::mem::take(&mut is_first) {
            column = record.iter().position(is_header);
            if column.is_some() {
                continue;
            }
        }
        if column.is_none() && record.iter().skip(1).any(|cell| !cell.trim().is_empty()) {
            return Err(format!(
                "line {line} has several cells; give one id per line, or name a column 'id'"
            ));
        }
        cells.push((line, record.get(column.unwrap_or(0)).unwrap_or_default().to_owned()));
    }
    Ok(cells)
}
