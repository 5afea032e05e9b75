//! The messages of many relations at once. A relation costs nothing for the destinations that have
//! no edge in it.
//!
//! The functions here compute them from a device's other operations, with a few calls for each
//! relation and a row for each list.

use std::ops::Range;

use crate::{Combine, Device, Gather, Result, Route, Rows, Source, Term};
use crate::{WeightGradient, Weighting};

/// The edges of several relations between the same two node types, in one block.
pub struct Bundle<D: Device> {
    /// A list for each pair of a relation and a destination, relation after relation.
    pub edges: D::Edges,
    /// The destination of each list.
    pub list_destinations: Vec<u32>,
    /// Per relation, its lists.
    pub runs: Vec<Range<usize>>,
    /// The number of source nodes.
    pub sources: usize,
    /// The number of destination nodes.
    pub destinations: usize,
}

/// For each destination of a bundle: the sum, over its lists, of the weight of the list's relation
/// times the weighted sum of the list's sources.
pub struct Messages<'a, D: Device> {
    /// The edges.
    pub bundle: &'a Bundle<D>,
    /// A row per source, without dropout.
    pub input: Rows<'a, D>,
    /// The columns of those rows.
    pub input_width: usize,
    /// The columns of the result.
    pub width: usize,
    /// For each run of the bundle, a `[width, input_width]` matrix.
    pub weights: Vec<&'a D::Buffer>,
}

/// The results of [`Device::sum_messages_backward`]: each is the gradient of what it names.
pub struct MessageGradients<'a, D: Device> {
    /// For each run. They have their shape already.
    pub weights: Vec<&'a mut D::Buffer>,
    /// The input rows, if that is wanted. The edges must then be reversible.
    pub input: Option<&'a mut D::Buffer>,
}

fn route<D: Device>(edges: &D::Edges) -> Route<'_, D> {
    Route { edges, attention: None }
}

fn rows_at<'a, D: Device>(table: &'a D::Buffer, index: &'a D::Index) -> Rows<'a, D> {
    Rows::new(Source::Buffer(table), Some(index))
}

fn index_of<D: Device>(device: &D, run: &Range<usize>) -> Result<D::Index> {
    device.load_index((run.start as u32..run.end as u32).collect())
}

/// The weighted sum of each list's sources.
fn list_sums<D: Device>(device: &D, messages: &Messages<'_, D>) -> Result<D::Buffer> {
    let bundle = messages.bundle;
    let terms = vec![Term::new(messages.input, Gather::Sources(route(&bundle.edges)))];
    let sum = Combine::sum(bundle.list_destinations.len(), messages.input_width, terms);
    let mut sums = D::Buffer::default();
    device.combine(sum, &mut sums)?;
    Ok(sums)
}

pub(super) fn forward<D: Device>(
    device: &D,
    messages: &Messages<'_, D>,
    out: &mut D::Buffer,
) -> Result {
    let Messages { bundle, width, .. } = *messages;
    let lists = bundle.list_destinations.len();
    let sums = list_sums(device, messages)?;
    let mut products = device.zeros(lists, width)?;
    let mut of_run = D::Buffer::default();
    for (run, &weight) in bundle.runs.iter().zip(&messages.weights).filter(|it| !it.0.is_empty()) {
        let index = index_of(device, run)?;
        let term = Term::new(rows_at(&sums, &index), Gather::Own).times(weight, 1);
        device.combine(Combine::sum(run.len(), width, vec![term]), &mut of_run)?;
        device.copy_rows(&of_run, &mut products, run.start)?;
    }

    // Each list has one edge here, from its destination. Reversed, they add the products up.
    let offsets = (0..=lists as u32).collect();
    let sources = bundle.list_destinations.clone();
    let edges = graphmill_sample::Edges::new(offsets, sources);
    let edges = device.load_edges(edges, &vec![0; bundle.destinations], Weighting::Sum, true)?;
    let terms = vec![Term::new(Rows::of(&products), Gather::Destinations(route(&edges)))];
    device.combine(Combine::sum(bundle.destinations, width, terms), out)
}

pub(super) fn backward<D: Device>(
    device: &D,
    messages: &Messages<'_, D>,
    gradient: &D::Buffer,
    out: MessageGradients<'_, D>,
) -> Result {
    let Messages { bundle, width, input_width, .. } = *messages;
    // Run by run, the sums give way to their gradient.
    let mut sums = list_sums(device, messages)?;
    let mut of_products = D::Buffer::default();
    let mut of_sums = D::Buffer::default();
    for ((run, &weight), of_weight) in bundle.runs.iter().zip(&messages.weights).zip(out.weights) {
        if run.is_empty() {
            *of_weight = device.zeros(width, input_width)?;
            continue;
        }
        let destinations = device.load_index(bundle.list_destinations[run.clone()].to_vec())?;
        let term = Term::new(rows_at(gradient, &destinations), Gather::Own);
        device.combine(Combine::sum(run.len(), width, vec![term]), &mut of_products)?;

        let index = index_of(device, run)?;
        let wanted = WeightGradient { input: rows_at(&sums, &index), heads: 1, out: of_weight };
        device.combine_backward(&mut of_products, None, vec![wanted], None)?;
        if out.input.is_some() {
            let term = Term::new(Rows::of(&of_products), Gather::Own).back_through(weight, 1);
            device.combine(Combine::sum(run.len(), input_width, vec![term]), &mut of_sums)?;
            device.copy_rows(&of_sums, &mut sums, run.start)?;
        }
    }
    let Some(of_input) = out.input else { return Ok(()) };
    let terms = vec![Term::new(Rows::of(&sums), Gather::Destinations(route(&bundle.edges)))];
    device.combine(Combine::sum(bundle.sources, input_width, terms), of_input)
}
