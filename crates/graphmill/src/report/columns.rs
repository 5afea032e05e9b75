//! The section that says which columns of the tables the model has seen.

use graphmill_dataset::{Dataset, NodeColumns};
use maud::{Markup, html};

use super::elements::{count, legible, name, section};

/// The most columns of one table that are listed as used, and as unused.
const LISTED_COLUMNS: usize = 100;

/// Nothing, unless the data set was imported from tables with columns to speak of.
pub(super) fn used_and_dropped(dataset: &Dataset) -> Markup {
    let is_typed = dataset.node_types().len() + dataset.edge_tables().len() > 1;
    let of_nodes = dataset.node_types().iter().map(|it| (&it.name, &it.columns));
    let of_edges = dataset.edge_tables().iter().map(|it| (&it.name, &it.columns));
    let tables = of_nodes.chain(of_edges).filter_map(|(name, columns)| {
        let columns = columns.as_ref()?;
        let prefix = if is_typed { format!("{name}.") } else { String::new() };
        (columns.features.len() + columns.unused.len() > 0).then(|| rows(&prefix, columns))
    });
    let tables: Vec<_> = tables.collect();
    let table = html! {
        div.scroll.tall { table {
            thead { tr { th { "Column" } th.words { "Use" } } }
            tbody { @for rows in &tables { (rows) } }
        } }
    };
    let note = "What import made of each column, beside the ids, the labels and the split.";
    html! { @if !tables.is_empty() { (section("columns", "Columns", note, table)) } }
}

fn rows(prefix: &str, columns: &NodeColumns) -> Markup {
    let row = |column: &str, fate: String| {
        html! { tr { th scope="row" { (name(&format!("{prefix}{column}"))) } td.words { (fate) } } }
    };
    let rest = |all: usize, fate: &str| {
        let more = all.saturating_sub(LISTED_COLUMNS);
        html! { @if more > 0 { (row("…", format!("{} more are {fate}", count(more as u64)))) } }
    };
    html! {
        @for column in columns.features.iter().take(LISTED_COLUMNS) {
            @let title = if column.name.is_empty() { "(side file)" } else { &column.name };
            @let plural = if column.width() == 1 { "" } else { "s" };
            (row(title, format!("used: {} feature{plural}", count(column.width() as u64))))
        }
        (rest(columns.features.len(), "used"))
        @for column in columns.unused.iter().take(LISTED_COLUMNS) {
            (row(&column.name, format!("dropped: {}", legible(&column.reason))))
        }
        (rest(columns.unused.len(), "dropped"))
    }
}
