//! Small generated data sets for graphmill's tests.

pub mod covering;
pub mod mpi;
mod relations;

use std::path::Path;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{CscBuf, DatasetWriter, Labels, NewTask, RowsOf};

pub use relations::ManyRelations;

const WIDTH: usize = 12;
const AUTHORS: u32 = 90;
const INSTITUTES: u32 = 9;

/// What a node's features look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// Noise of size 1 around the centre of its class.
    Prepared,
    /// The same, as prices or years would come: shifted and scaled by thousands.
    Raw,
    /// One of many columns is 1.
    OneHot,
    /// There are none.
    None,
}

/// The ids that the user knows the nodes by.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum UserIds {
    Positions,
    Integers(Vec<i64>),
    Texts(Vec<String>),
}

/// A graph of papers that mostly cite their own class. A paper's features and edges follow from
/// its number alone, so two graphs can hold the same papers in another order.
#[derive(Clone, Debug)]
pub struct Papers {
    /// The number of the paper at each position.
    pub order: Vec<u32>,
    /// Papers from this number on are unconnected.
    pub connected: u32,
    /// How many papers each cites. It has half as many authors.
    pub citations: u64,
    /// Paper n is in class n mod this.
    pub classes: u32,
    /// Instead, class 1 is one paper in this many, and class 0 the rest.
    pub one_in: Option<u32>,
    /// The features of the papers.
    pub features: Features,
    /// Adds authors and their institutes, both without features.
    pub typed: bool,
    /// A label per class, and one for being in an even class.
    pub multilabel: bool,
    /// If above 0, the labels are that many [amounts](Self::amount) in place of classes.
    pub targets: usize,
    /// Whether there are labels and splits.
    pub labelled: bool,
    /// The id at each position.
    pub ids: UserIds,
    /// The names of the classes.
    pub class_names: Option<Vec<String>>,
}

impl Papers {
    /// A homogeneous graph of `count` papers in three classes.
    pub fn new(count: u32) -> Self {
        Self {
            order: (0..count).collect(),
            connected: count,
            citations: 4,
            classes: 3,
            one_in: None,
            features: Features::Prepared,
            typed: false,
            multilabel: false,
            targets: 0,
            labelled: true,
            ids: UserIds::Positions,
            class_names: None,
        }
    }

    /// The class of paper number `paper`.
    pub fn class(&self, paper: u32) -> u32 {
        self.one_in.map_or(paper % self.classes, |period| paper.is_multiple_of(period).into())
    }

    /// The label of paper number `paper` for one target. It mostly follows from the class, and
    /// every seventh paper lacks each target but the first.
    pub fn amount(&self, paper: u32, target: usize) -> f64 {
        if target > 0 && paper.is_multiple_of(7) {
            return f64::NAN;
        }
        let noise = key("amount").with(paper.into()).with(target as u64).signed_unit();
        let level = (self.class(paper) + target as u32) % self.classes;
        f64::from(level) - 5.0 + 0.2 * f64::from(noise)
    }

    fn row(&self, paper: u32) -> Vec<f32> {
        let draw =
            |part, row: u32, column| key(part).with(row.into()).with(column as u64).signed_unit();
        let value =
            |column| 0.5 * draw("centre", self.class(paper), column) + draw("noise", paper, column);
        match self.features {
            Features::Raw => (0..WIDTH).map(|column| 5e4 + 3e3 * value(column)).collect(),
            Features::OneHot => (0..30).map(|column| f32::from(column == paper % 30)).collect(),
            _ => (0..WIDTH).map(value).collect(),
        }
    }

    /// For each connected paper, `picks` of `others` things, most of them of its own class.
    fn links(&self, name: &str, picks: u64, others: u32) -> Vec<(u32, u32)> {
        let period = self.one_in.unwrap_or(self.classes);
        let pick = |paper: u32, number| {
            let key = key(name).with(paper.into()).with(number);
            let other = key.below(others.into()) as u32;
            let alike = (other - other % period + paper % period) % others;
            (paper, if key.with(0).below(5) == 0 { other } else { alike })
        };
        (0..self.connected)
            .flat_map(|paper| (0..picks).map(move |number| pick(paper, number)))
            .collect()
    }

    /// Writes the data set to `path`.
    pub fn write(&self, path: &Path) -> graphmill_base::Result<()> {
        let (mut writer, count) = (DatasetWriter::create(path, "papers")?, self.order.len() as u32);
        let mut position = vec![0; self.order.len()];
        (0..count).for_each(|at| position[self.order[at as usize] as usize] = at);
        let place = |paper: u32| position[paper as usize];

        let papers = writer.add_node_type("paper", count);
        if self.features != Features::None {
            let mut rows = writer.features(RowsOf::Nodes(papers))?;
            self.order.iter().try_for_each(|&paper| rows.append(&self.row(paper)))?;
            writer.set_features(RowsOf::Nodes(papers), rows, self.row(0).len())?;
        }
        match &self.ids {
            UserIds::Positions => {}
            UserIds::Integers(ids) => writer.set_integer_ids(papers, ids)?,
            UserIds::Texts(ids) => writer.set_text_ids(papers, ids.iter().map(String::as_str))?,
        }
        let cites = self.links("cites", self.citations, self.connected).into_iter();
        let cites = cites.flat_map(|(a, b)| [(place(a), place(b)), (place(b), place(a))]);
        add_relation(&mut writer, (papers, "cites", papers), count, cites)?;
        if self.typed {
            let authors = writer.add_node_type("author", AUTHORS);
            let institutes = writer.add_node_type("institute", INSTITUTES);
            let written = || {
                self.links("writes", self.citations / 2, AUTHORS)
                    .into_iter()
                    .map(|(a, b)| (place(a), b))
            };
            add_relation(&mut writer, (papers, "is_by", authors), AUTHORS, written())?;
            add_relation(
                &mut writer,
                (authors, "writes", papers),
                count,
                written().map(|(a, b)| (b, a)),
            )?;
            let employs = (0..AUTHORS).map(|author| (author % INSTITUTES, author));
            add_relation(&mut writer, (institutes, "employs", authors), AUTHORS, employs)?;
        }
        if self.labelled {
            self.write_task(&mut writer)?;
        }
        writer.finish(true).map(drop)
    }

    fn write_task(&self, writer: &mut DatasetWriter) -> graphmill_base::Result<()> {
        let classes: Vec<i32> = self.order.iter().map(|&paper| self.class(paper) as i32).collect();
        let count = if self.one_in.is_some() { 2 } else { self.classes as i32 };
        let flags_of = |&class: &i32| (0..count).map(move |it| it == class).chain([class % 2 == 0]);
        let flags: Vec<i8> = classes.iter().flat_map(flags_of).map(i8::from).collect();
        let width = count as usize + usize::from(self.multilabel);
        let mut splits: [Vec<u32>; 3] = Default::default();
        for (at, &paper) in (0..).zip(&self.order) {
            splits[[0, 0, 1, 2][key("split").with(paper.into()).below(4) as usize]].push(at);
        }
        let amounts_of = |&paper: &u32| (0..self.targets).map(move |it| self.amount(paper, it));
        let amounts: Vec<f64> = self.order.iter().flat_map(amounts_of).collect();
        writer.set_task(NewTask {
            node_type: 0,
            classes: if self.targets > 0 { self.targets } else { width },
            class_names: self.class_names.clone(),
            labels: match self.targets {
                0 if self.multilabel => Labels::Flags { values: &flags, width },
                0 => Labels::Classes(&classes),
                width => Labels::Amounts { values: &amounts, width },
            },
            splits: splits.each_ref().map(Vec::as_slice),
        })
    }
}

fn key(part: &str) -> Key {
    Key::new(Purpose::Generate, 7).with_name(part)
}

fn add_relation(
    writer: &mut DatasetWriter,
    (source, name, destination): (usize, &str, usize),
    destinations: u32,
    edges: impl Iterator<Item = (u32, u32)>,
) -> graphmill_base::Result<()> {
    let mut relation = writer.relation(source, name, destination)?;
    relation.append(CscBuf::from_edges(destinations, edges).view())?;
    writer.add_relation(relation).map(drop)
}
