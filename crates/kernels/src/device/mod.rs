//! The operations that every device has.

pub(crate) mod bundle;
pub(crate) mod coefficients;
pub(crate) mod operands;

use std::borrow::Cow;

use graphmill_dataset::{Scaling, Table};

use crate::{
    Activation, AdamState, AdamStep, Attended, AttentionGradients, Combine, Loss, Maxima,
    MessageGradients, Messages, Multiplication, PairLoss, Ranked, Result, Rows, WeightGradient,
    Weighting,
};

/// A matrix on its way to the host.
pub trait Download: Send {
    /// Whether the work that made it is done, so that reading it would not wait for that.
    fn has_arrived(&mut self) -> bool;

    /// Waits for its values.
    fn read(self: Box<Self>) -> Result<Vec<f32>>;
}

impl Download for Vec<f32> {
    fn has_arrived(&mut self) -> bool {
        true
    }

    fn read(self: Box<Self>) -> Result<Vec<f32>> {
        Ok(*self)
    }
}

/// Where matrices live and are computed on.
///
/// Every operation reshapes its output buffer, which keeps its memory from batch to batch. Sums are
/// in `f32`, in an order that the shapes fix, so a result never depends on the number of threads.
pub trait Device: Sync + Sized + 'static {
    /// A row-major matrix of `f32`.
    type Buffer: Default + Send + Sync;
    /// A list of row numbers or node ids.
    type Index: Send + Sync;
    /// A table of input features in their stored type. A clone shares its memory.
    type Features: Clone + Send + Sync;
    /// The edges of one relation in one block.
    type Edges: Send + Sync;

    /// Whether the two `chain_` operations take one pass, and store no more than they must.
    const CHAINS_IN_ONE_PASS: bool = false;

    /// Copies rows of `width` values from the host.
    fn upload(&self, values: &[f32], width: usize, out: &mut Self::Buffer) -> Result;

    /// Copies a matrix to the host.
    fn download(&self, buffer: &Self::Buffer) -> Result<Vec<f32>>;

    /// Copies a matrix into `out`, which is as large.
    fn download_into(&self, buffer: &Self::Buffer, out: &mut [f32]) -> Result;

    /// Starts to copy a matrix to the host. Reading it later does not wait for the work after it.
    fn start_download(&self, buffer: Self::Buffer) -> Result<Box<dyn Download + '_>> {
        Ok(Box::new(self.download(&buffer)?))
    }

    /// A new matrix of zeros.
    fn zeros(&self, rows: usize, width: usize) -> Result<Self::Buffer>;

    /// Copies all of `rows` into `table`, from `first_row` on.
    fn copy_rows(&self, rows: &Self::Buffer, table: &mut Self::Buffer, first_row: usize) -> Result;

    /// Takes over an index from the host.
    fn load_index(&self, index: Vec<u32>) -> Result<Self::Index>;

    /// The entries of an index, on the host.
    fn read_index<'a>(&self, index: &'a Self::Index) -> Result<Cow<'a, [u32]>>;

    /// The bytes that are free in memory of its own, as far as is known; `None` if it reads the host's.
    fn room(&self) -> Option<u64>;

    /// The most bytes that it has held in memory of its own; `None` if it reads the host's.
    fn peak_memory(&self) -> Option<u64> {
        None
    }

    /// The host memory that operations take beside their operands, on that many `threads`, for
    /// rows of up to `width` values and a layer with that many `weights`.
    fn working_bytes(&self, threads: usize, width: usize, weights: usize) -> u64 {
        let _ = (threads, width, weights);
        0
    }

    /// Makes a host table readable.
    fn load_features(&self, table: Table, scaling: Option<&Scaling>) -> Result<Self::Features>;

    /// Makes the rows at `index` of a host table readable. A device with memory of its own copies
    /// those rows alone, where [`load_features`](Self::load_features) copies the whole table.
    fn load_rows(
        &self,
        table: Table,
        scaling: Option<&Scaling>,
        index: Vec<u32>,
    ) -> Result<(Self::Features, Self::Index)> {
        Ok((self.load_features(table, scaling)?, self.load_index(index)?))
    }

    /// Takes over edges whose sources are positions in `nodes`. Gradients can only flow back over
    /// edges that are `reversible`.
    fn load_edges(
        &self,
        edges: graphmill_sample::Edges,
        nodes: &[u32],
        weighting: Weighting,
        reversible: bool,
    ) -> Result<Self::Edges>;

    /// Gathers, multiplies, sums and activates, without a row per edge.
    fn combine(&self, operation: Combine<'_, Self>, out: &mut Self::Buffer) -> Result;

    /// The gradients of the parameters of a [`combine`](Self::combine).
    ///
    /// `gradient` comes in as that of the result. Given the activation and the result, it is first
    /// turned, in place, into that of the sum before the activation. Here and below, that sum takes
    /// the place of the result if the function [needs it](crate::Function::needs_input).
    fn combine_backward(
        &self,
        gradient: &mut Self::Buffer,
        activation: Option<(Activation<'_, Self>, &Self::Buffer)>,
        weights: Vec<WeightGradient<'_, Self>>,
        bias: Option<&mut Self::Buffer>,
    ) -> Result;

    /// [`combine_backward`](Self::combine_backward), where the gradient of `result` is a plain sum
    /// that has yet to be taken. `result` becomes the gradient of the sum before the activation.
    ///
    /// A device that does it all in one pass never stores the first gradient, and needs no `spare`.
    fn chain_backward(
        &self,
        gradient: Combine<'_, Self>,
        activation: Activation<'_, Self>,
        [result, spare]: [&mut Self::Buffer; 2],
        weights: Vec<WeightGradient<'_, Self>>,
        bias: Option<&mut Self::Buffer>,
    ) -> Result {
        self.combine(gradient, spare)?;
        self.combine_backward(spare, Some((activation, result)), weights, bias)?;
        std::mem::swap(result, spare);
        Ok(())
    }

    /// Computes the `messages` of a bundle of relations.
    fn sum_messages(&self, messages: &Messages<'_, Self>, out: &mut Self::Buffer) -> Result {
        bundle::forward(self, messages, out)
    }

    /// Overwrites the gradients of their weights and their input, given the `gradient` of that result.
    fn sum_messages_backward(
        &self,
        messages: &Messages<'_, Self>,
        gradient: &Self::Buffer,
        out: MessageGradients<'_, Self>,
    ) -> Result {
        bundle::backward(self, messages, gradient, out)
    }

    /// For each destination and column, the largest value among its sources; zero if it has none.
    fn edge_max(
        &self,
        edges: &Self::Edges,
        input: Rows<'_, Self>,
        out: &mut Self::Buffer,
    ) -> Result;

    /// The gradient of that input, from the `gradient` of the maxima, which is used up. Sources
    /// that tie get equal shares.
    fn edge_max_backward(
        &self,
        maxima: Maxima<'_, Self>,
        gradient: &mut Self::Buffer,
        out: &mut Self::Buffer,
    ) -> Result;

    /// Folds GAT's source and destination vectors, `[H, C]` each, into its `[H * C, in]` weight.
    /// The `[2 * H, in]` result maps an input row straight to its scores.
    fn fold_attention(
        &self,
        weight: &Self::Buffer,
        vectors: [&Self::Buffer; 2],
        out: &mut Self::Buffer,
    ) -> Result;

    /// Adds to the weight's gradient, and overwrites those of the vectors.
    fn fold_attention_backward(
        &self,
        gradient: &Self::Buffer,
        weight: (&Self::Buffer, &mut Self::Buffer),
        vectors: [(&Self::Buffer, &mut Self::Buffer); 2],
    ) -> Result;

    /// `[edges, H]` coefficients: per destination and head, `scale` times the softmax of
    /// `LeakyReLU(source's score + destination's score)` with slope 0.2. A node's `scores` are its
    /// `H` as a source, then its `H` as a destination. Between two node types, row `i` has those of
    /// source `i` and of destination `i`, and there are as many rows as the longer list needs.
    fn edge_softmax(
        &self,
        edges: &Self::Edges,
        scores: Rows<'_, Self>,
        scale: f32,
        out: &mut Self::Buffer,
    ) -> Result;

    /// The gradient of the scores, through both the softmax and the weighted sum that followed it.
    /// `gradient` is that of those sums, a row per destination.
    fn edge_softmax_backward(
        &self,
        attended: Attended<'_, Self>,
        gradient: &Self::Buffer,
        out: &mut Self::Buffer,
    ) -> Result;

    /// The same, where that `gradient` is a plain sum that has yet to be taken, and the scores were
    /// the values times a [folded](Self::fold_attention) matrix. The edges lie within one node type.
    fn chain_attention_backward(
        &self,
        attended: Attended<'_, Self>,
        gradient: Combine<'_, Self>,
        out: AttentionGradients<'_, Self>,
    ) -> Result {
        self.combine(gradient, out.sums)?;
        self.edge_softmax_backward(attended, out.sums, out.scores)?;
        let folded = WeightGradient { input: attended.values, heads: 1, out: out.folded };
        self.combine_backward(out.scores, None, vec![folded], None)
    }

    /// Normalises each row (epsilon 1e-5), applies a weight and a bias, then activates.
    fn layer_norm(
        &self,
        input: &Self::Buffer,
        affine: [&Self::Buffer; 2],
        activation: Activation<'_, Self>,
        out: &mut Self::Buffer,
    ) -> Result;

    /// Turns `gradient`, in place, from that of the result into that of `input`, and overwrites
    /// the gradients of the weight and the bias.
    fn layer_norm_backward(
        &self,
        gradient: &mut Self::Buffer,
        activation: (Activation<'_, Self>, &Self::Buffer),
        input: &Self::Buffer,
        weight: &Self::Buffer,
        affine_gradients: [&mut Self::Buffer; 2],
    ) -> Result;

    /// Each row's loss, as one column, and the gradient of `scale` times their sum.
    fn loss(
        &self,
        loss: Loss,
        logits_and_targets: [&Self::Buffer; 2],
        scale: f32,
        losses: &mut Self::Buffer,
        gradient: &mut Self::Buffer,
    ) -> Result;

    /// Multiplies two matrices of one shape, value by value.
    fn multiply_values(
        &self,
        multiplication: Multiplication,
        factors: [&Self::Buffer; 2],
        out: &mut Self::Buffer,
    ) -> Result;

    /// Each edge's loss, as one column. The scores become the gradient of `scale` times their sum.
    fn pair_loss(
        &self,
        loss: PairLoss,
        scores: Ranked<'_, Self>,
        scale: f32,
        losses: &mut Self::Buffer,
    ) -> Result;

    /// Scales `gradients` down together, if their norm as one vector is above `limit`.
    fn clip(&self, gradients: Vec<&mut Self::Buffer>, limit: f32) -> Result;

    /// Updates a parameter and its two moments. With `rows`, which are distinct, `gradient` has a
    /// row for each of them and the other rows stay as they are.
    fn adam(
        &self,
        step: AdamStep,
        gradient: &Self::Buffer,
        rows: Option<&Self::Index>,
        parameter_and_moments: [&mut Self::Buffer; 3],
    ) -> Result;

    /// Updates all rows of several parameters, which a GPU does in one launch.
    fn adam_for_all(&self, step: AdamStep, parameters: Vec<AdamState<'_, Self>>) -> Result {
        let update =
            |it: AdamState<'_, Self>| self.adam(step, it.gradient, None, it.parameter_and_moments);
        parameters.into_iter().try_for_each(update)
    }
}
