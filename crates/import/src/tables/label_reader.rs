//! Reading the labels of a table, whether they are classes or amounts.

use std::collections::HashMap;

use super::amount_cells::AmountCells;
use super::batch::Cell;
use super::label_cells::{Classes, LabelCells};
use super::label_doubts::Doubts;
use super::label_form::LabelForm;
use super::label_plan::LabelPlan;
use super::rows::Row;
use super::schema::Schema;
use super::table::Table;
use super::unlabelled::Unlabelled;
use crate::label_rows::LabelRows;
use crate::{EarlierLabels, Error, Result, TaskType, invalid, shown};

pub(super) struct LabelReader<'a> {
    cells: Collected<'a>,
    schema: &'a Schema,
}

enum Collected<'a> {
    Classes { column: usize, form: LabelForm, cells: Box<LabelCells> },
    Amounts(AmountCells<'a>),
}

/// The labels of all rows of a table.
pub(super) struct TableLabels {
    pub rows: LabelRows,
    /// Of each class or target.
    pub names: Vec<String>,
    /// For each column of labels, its line in the summary.
    pub fates: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> LabelReader<'a> {
    /// `None` if there are no labels.
    pub fn new(plan: &'a LabelPlan, schema: &'a Schema) -> Option<Self> {
        let cells = match *plan {
            LabelPlan::None => return None,
            LabelPlan::Classes { column, form } => {
                let cells = Box::new(LabelCells::new(form, schema.flag("task")));
                Collected::Classes { column, form, cells }
            }
            LabelPlan::Amounts(ref columns) => Collected::Amounts(AmountCells::new(columns)),
        };
        Some(Self { cells, schema })
    }

    /// Takes in the next row, and returns whether it may be listed for training. One without a class
    /// may not. One without an amount may, and is left out when the task is stored.
    pub fn add(&mut self, row: Row<'_>, unlabelled: Unlabelled<'_>) -> Result<bool> {
        match &mut self.cells {
            Collected::Classes { column, cells, .. } => {
                let cell = row.cell(*column);
                let cell = if unlabelled.find(cell).is_some() { Cell::Text("") } else { cell };
                cells.add(cell).map_err(|problem| row.error(*column, problem))
            }
            Collected::Amounts(cells) => cells.add(row, unlabelled).map(|()| true),
        }
    }

    /// About the memory that the labels take, if their rows come to `least_width` or more.
    pub fn bytes(&self, least_width: usize) -> u64 {
        match &self.cells {
            Collected::Classes { cells, .. } => cells.bytes(least_width),
            Collected::Amounts(cells) => cells.bytes(),
        }
    }

    /// The labels mean what those of `earlier` do, if that is given. `task` is the user's word.
    pub fn finish(
        self,
        table: &Table,
        earlier: Option<&EarlierLabels>,
        task: Option<TaskType>,
    ) -> Result<TableLabels> {
        let schema = self.schema;
        match self.cells {
            Collected::Amounts(cells) => finish_amounts(cells, table, earlier, schema),
            Collected::Classes { column, form, cells } => {
                let classes = cells.finish(earlier).map_err(|it| refusal(table, column, &it))?;
                let doubts = Doubts {
                    classes: &classes.names,
                    name: &table.names[column],
                    title: &table.title(column),
                    are_listed: form != LabelForm::Classes,
                    task,
                    schema,
                };
                let warnings =
                    if form == LabelForm::Flags { Vec::new() } else { doubts.warnings() };
                let fates = vec![describe(&classes, form)];
                Ok(TableLabels { rows: classes.rows, names: classes.names, fates, warnings })
            }
        }
    }
}

/// `problem` is the end of a sentence on `column`.
fn refusal(table: &Table, column: usize, problem: &str) -> Error {
    invalid(table.path_of(column), format!("{} {problem}", table.title(column)))
}

fn finish_amounts(
    cells: AmountCells<'_>,
    table: &Table,
    earlier: Option<&EarlierLabels>,
    schema: &Schema,
) -> Result<TableLabels> {
    let summaries = cells.summaries();
    let way_out = format!("say so with {}", schema.flag("unlabelled"));
    let warnings =
        summaries.iter().filter_map(|(column, it)| it.warning(&table.title(*column), &way_out));
    let mut labels = TableLabels {
        names: cells.target_names(table),
        fates: summaries.iter().map(|(_, it)| it.describe()).collect(),
        warnings: warnings.collect(),
        rows: cells.into_rows(),
    };
    let Some(earlier) = earlier else {
        return match summaries.iter().find(|(_, it)| it.is_empty()) {
            Some((column, _)) => Err(refusal(table, *column, "has no label at all")),
            None => Ok(labels),
        };
    };
    if summaries.iter().all(|(_, it)| it.is_empty()) {
        // Empty cells do not show how long their lists would be.
        labels.rows =
            LabelRows::of_amounts(Vec::new(), earlier.names.len()).blank(labels.rows.rows());
    }

    let earlier_names = earlier.names.clone();
    let earlier_places: HashMap<_, _> =
        earlier_names.iter().map(|it| it.to_lowercase()).zip(0..).collect();
    let has_moved = |(place, name): (usize, &String)| {
        earlier_places.get(&name.to_lowercase()).is_some_and(|&earlier: &usize| earlier != place)
    };
    let problem = if labels.rows.width != earlier.names.len() {
        format!(
            "the labels are {} numbers per node, and the earlier data set has {}",
            labels.rows.width,
            earlier.names.len()
        )
    } else if labels.names.iter().enumerate().any(has_moved) {
        format!(
            "the labels are in another order than the earlier data set's, {}",
            shown(&earlier_names.join(","))
        )
    } else {
        return Ok(TableLabels { names: earlier_names, ..labels });
    };
    Err(invalid(&table.path, problem))
}

/// The label's line in the summary.
fn describe(classes: &Classes, form: LabelForm) -> String {
    let count = classes.names.len();
    let mut text = match form {
        LabelForm::Classes => format!("the label: {count} classes"),
        LabelForm::Flags => format!("the labels: {count} flags per node"),
        LabelForm::Sets { .. } => format!("the labels: lists of any of {count} classes"),
    };
    let Classes { rows, unseen, .. } = classes;
    let unlabelled = rows.rows() - rows.known_nodes().count();
    text.extend((*unseen > 0).then(|| format!("; {unseen} unseen, left out")));
    text.extend((unlabelled > 0).then(|| format!("; {unlabelled} rows are unlabelled")));
    text
}
