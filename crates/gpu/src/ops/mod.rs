//! [`Device`] on a GPU: a file per family of operations, with its kernels and what launches them.
//!
//! No sum uses atomics, so on one device the same batch gives the same bits every time.

mod activation;
mod adam;
mod aggregate;
mod attention;
mod backward;
mod clip;
mod combine;
mod edges;
mod fold;
mod loss;
mod maxima;
mod norm;
mod pair_loss;
mod product;
mod rows;
mod sum;
mod tiles;
mod value_product;

use std::borrow::Cow;

use graphmill_dataset::{Scaling, Table};
use graphmill_kernels::{
    Activation, AdamState, AdamStep, Attended, Combine, Device, Download, Loss, Maxima,
    Multiplication, PairLoss, Ranked, Result, Rows, WeightGradient, Weighting,
};

pub use self::edges::Edges;
pub(crate) use self::edges::Picks;
pub(crate) use self::rows::Format;
pub use self::rows::{Features, Index};
use crate::error::expect;
use crate::matrix::{At, Matrix};
use crate::runtime::Gpu;

impl Device for Gpu {
    type Buffer = Matrix;
    type Index = Index;
    type Features = Features;
    type Edges = Edges;

    fn upload(&self, values: &[f32], width: usize, out: &mut Matrix) -> Result {
        expect("upload", "columns", width, width.max(1))?;
        expect("upload", "values beyond the last row", values.len() % width, 0)?;
        *out = Matrix::default();
        *out = self.for_batches().send_table(bytemuck::cast_slice(values), 4 * width)?;
        Ok(())
    }

    fn download(&self, buffer: &Matrix) -> Result<Vec<f32>> {
        let mut values = vec![0.0; buffer.rows() * buffer.width()];
        self.download_into(buffer, &mut values).map(|()| values)
    }

    fn download_into(&self, buffer: &Matrix, out: &mut [f32]) -> Result {
        self.receive_matrix(buffer, out)
    }

    fn start_download(&self, buffer: Matrix) -> Result<Box<dyn Download + '_>> {
        Ok(Box::new(self.start_receiving(self.whole(&buffer)?)?))
    }

    fn zeros(&self, rows: usize, width: usize) -> Result<Matrix> {
        let matrix = self.table(rows, width)?;
        matrix.pages().for_each(|page| self.fill(page.words, 0));
        Ok(matrix)
    }

    fn copy_rows(&self, rows: &Matrix, table: &mut Matrix, first_row: usize) -> Result {
        expect("copy_rows", "columns", rows.width(), table.width())?;
        let end = first_row.saturating_add(rows.rows());
        expect("copy_rows", "rows in the table", table.rows().min(end), end)?;
        for page in rows.pages() {
            let (from, to) = (At::From(page.first_row), At::From(first_row + page.first_row));
            self.move_rows((rows, from), (table, to), page.rows);
        }
        Ok(())
    }

    fn load_index(&self, index: Vec<u32>) -> Result<Index> {
        Ok(Index { words: self.for_batches().send(&index)?, on_host: Some(index) })
    }

    fn read_index<'a>(&self, index: &'a Index) -> Result<Cow<'a, [u32]>> {
        index
            .on_host
            .as_deref()
            .map_or_else(|| index.download(self).map(Cow::from), |it| Ok(it.into()))
    }

    fn room(&self) -> Option<u64> {
        Some(self.free_memory().unwrap_or(0))
    }

    fn peak_memory(&self) -> Option<u64> {
        Some(self.most_held_memory())
    }

    fn load_features(&self, table: Table, scaling: Option<&Scaling>) -> Result<Features> {
        let gpu = &self.for_batches();
        let format = Format::new(gpu, &table, scaling)?;
        Ok(format.of(gpu.send_table(table.bytes(), table.row_bytes())?))
    }

    fn load_rows(
        &self,
        table: Table,
        scaling: Option<&Scaling>,
        index: Vec<u32>,
    ) -> Result<(Features, Index)> {
        let gpu = &self.for_batches();
        Format::new(gpu, &table, scaling)?.in_order(gpu, gpu.send_rows(&table, &index)?)
    }

    fn load_edges(
        &self,
        edges: graphmill_sample::Edges,
        nodes: &[u32],
        weighting: Weighting,
        reversible: bool,
    ) -> Result<Edges> {
        let gpu = &self.for_batches();
        edges::load(gpu, &edges, nodes, weighting)?.reversed_if(gpu, reversible)
    }

    fn combine(&self, operation: Combine<'_, Self>, out: &mut Matrix) -> Result {
        combine::forward(self, operation, out)
    }

    fn combine_backward(
        &self,
        gradient: &mut Matrix,
        activation: Option<(Activation<'_, Self>, &Matrix)>,
        weights: Vec<WeightGradient<'_, Self>>,
        bias: Option<&mut Matrix>,
    ) -> Result {
        backward::through_activation(self, gradient, activation, bias)?;
        weights.into_iter().try_for_each(|it| backward::weight_gradient(self, gradient, it))
    }

    fn edge_max(&self, edges: &Edges, input: Rows<'_, Self>, out: &mut Matrix) -> Result {
        maxima::forward(self, edges, input, out)
    }

    fn edge_max_backward(
        &self,
        maxima: Maxima<'_, Self>,
        gradient: &mut Matrix,
        out: &mut Matrix,
    ) -> Result {
        maxima::backward(self, maxima, gradient, out)
    }

    fn fold_attention(&self, weight: &Matrix, vectors: [&Matrix; 2], out: &mut Matrix) -> Result {
        fold::forward(self, weight, vectors, out)
    }

    fn fold_attention_backward(
        &self,
        gradient: &Matrix,
        weight: (&Matrix, &mut Matrix),
        vectors: [(&Matrix, &mut Matrix); 2],
    ) -> Result {
        fold::backward(self, gradient, weight, vectors)
    }

    fn edge_softmax(
        &self,
        edges: &Edges,
        scores: Rows<'_, Self>,
        scale: f32,
        out: &mut Matrix,
    ) -> Result {
        attention::forward(self, edges, scores, scale, out)
    }

    fn edge_softmax_backward(
        &self,
        attended: Attended<'_, Self>,
        gradient: &Matrix,
        out: &mut Matrix,
    ) -> Result {
        attention::backward(self, attended, gradient, out)
    }

    fn layer_norm(
        &self,
        input: &Matrix,
        affine: [&Matrix; 2],
        activation: Activation<'_, Self>,
        out: &mut Matrix,
    ) -> Result {
        norm::forward(self, input, affine, activation, out)
    }

    fn layer_norm_backward(
        &self,
        gradient: &mut Matrix,
        activation: (Activation<'_, Self>, &Matrix),
        input: &Matrix,
        weight: &Matrix,
        [weight_gradient, bias_gradient]: [&mut Matrix; 2],
    ) -> Result {
        backward::through_activation(self, gradient, Some(activation), Some(bias_gradient))?;
        norm::backward(self, gradient, input, weight, weight_gradient)
    }

    fn loss(
        &self,
        loss: Loss,
        logits_and_targets: [&Matrix; 2],
        scale: f32,
        losses: &mut Matrix,
        gradient: &mut Matrix,
    ) -> Result {
        loss::compute(self, loss, logits_and_targets, scale, losses, gradient)
    }

    fn multiply_values(
        &self,
        multiplication: Multiplication,
        factors: [&Matrix; 2],
        out: &mut Matrix,
    ) -> Result {
        value_product::compute(self, multiplication, factors, out)
    }

    fn pair_loss(
        &self,
        loss: PairLoss,
        scores: Ranked<'_, Self>,
        scale: f32,
        losses: &mut Matrix,
    ) -> Result {
        pair_loss::compute(self, loss, scores, scale, losses)
    }

    fn clip(&self, gradients: Vec<&mut Matrix>, limit: f32) -> Result {
        clip::to_norm(self, gradients, limit)
    }

    fn adam(
        &self,
        step: AdamStep,
        gradient: &Matrix,
        rows: Option<&Index>,
        parameter_and_moments: [&mut Matrix; 3],
    ) -> Result {
        adam::update(self, step, gradient, rows, parameter_and_moments)
    }

    fn adam_for_all(&self, step: AdamStep, parameters: Vec<AdamState<'_, Self>>) -> Result {
        adam::update_all(self, step, parameters)
    }
}
