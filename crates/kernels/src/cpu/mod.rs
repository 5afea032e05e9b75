//! The CPU device. It runs on the current rayon pool.
//!
//! Inner loops are compiled once per instruction set and chosen at run time. Products and gathers
//! keep their sums in explicit vectors. The rest is plain Rust: whatever is `#[inline(always)]`
//! inside [`Cpu::vectorized`] gets the widest vectors that the CPU has.

mod activation;
mod adam;
mod aggregate;
mod ahead;
mod attention;
mod attention_backward;
mod backward;
mod buffer;
mod bundle;
mod clip;
mod combine;
mod edges;
mod loss;
mod mask;
mod math;
mod matrix;
mod maxima;
mod multiplier;
mod norm;
mod pair_loss;
mod product;
mod reduce;
mod rows;
mod sparse;
mod sum;
mod tasks;
mod value_product;
mod vectors;

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use graphmill_dataset::{Scaling, Table};
use pulp::{Arch, Scalar128b, Simd, WithSimd};

use self::backward::Given;
use self::buffer::{Buffer, Pool};
pub use self::tasks::ParallelTime;
use crate::{
    Activation, AdamState, AdamStep, Attended, AttentionGradients, Combine, Device, Error, Loss,
    Maxima, MessageGradients, Messages, Multiplication, PairLoss, Ranked, Result, Rows,
    WeightGradient, Weighting,
};

/// The processor that this program runs on.
#[derive(Debug, Default)]
pub struct Cpu {
    arch: Arch,
    is_bf16: bool,
    pool: Pool,
    parallel_time: Mutex<ParallelTime>,
}

impl Cpu {
    /// One device per instruction set that this processor has, the widest first.
    pub fn each_instruction_set() -> Vec<Self> {
        let mut sets = vec![Arch::new()];
        #[cfg(target_arch = "x86_64")]
        if matches!(sets[0], Arch::V4(_)) {
            sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        }
        sets.push(Arch::Scalar);
        sets.into_iter().map(|arch| Self { arch, ..Self::default() }).collect()
    }

    /// Rounds the factors of its dense products to bf16. Sums stay `f32`.
    pub fn in_bf16(self) -> Self {
        Self { is_bf16: true, ..self }
    }

    /// The name of the instruction set in use.
    pub fn instruction_set(&self) -> &'static str {
        match self.arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "NEON",
            _ => "baseline",
        }
    }

    /// The time that parallel work has taken since the last call.
    pub fn take_times(&self) -> ParallelTime {
        std::mem::take(&mut self.parallel_time())
    }

    fn parallel_time(&self) -> MutexGuard<'_, ParallelTime> {
        self.parallel_time.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `kernel`, compiled for this device's instruction set.
    #[inline(always)]
    fn run<K: WithSimd>(&self, kernel: K) -> K::Output {
        match self.arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) => Simd::vectorize(simd, kernel),
            #[cfg(target_arch = "x86_64")]
            Arch::V3(simd) => Simd::vectorize(simd, kernel),
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(simd) => Simd::vectorize(simd, kernel),
            _ => Scalar128b.vectorize(kernel),
        }
    }

    /// The same for a closure, which must be `#[inline(always)]`.
    #[inline(always)]
    fn vectorized<T>(&self, body: impl FnOnce() -> T) -> T {
        self.run(body)
    }

    /// Whether `f32::mul_add` is one instruction within [`vectorized`](Self::vectorized).
    #[inline(always)]
    fn has_mul_add(&self) -> bool {
        !matches!(self.arch, Arch::Scalar)
    }

    /// The lanes of a vector, and the number of vector registers.
    fn vectors(&self) -> (usize, usize) {
        struct Query;

        impl WithSimd for Query {
            type Output = (usize, usize);

            fn with_simd<S: Simd>(self, _: S) -> Self::Output {
                (S::F32_LANES, S::REGISTER_COUNT)
            }
        }
        self.run(Query)
    }
}

fn expect(operation: &'static str, what: &'static str, found: usize, expected: usize) -> Result {
    if found == expected { Ok(()) } else { Err(Error::Shape { operation, what, found, expected }) }
}

impl Device for Cpu {
    type Buffer = Buffer;
    type Index = Vec<u32>;
    type Features = rows::Features;
    type Edges = edges::Edges;

    const CHAINS_IN_ONE_PASS: bool = true;

    fn upload(&self, values: &[f32], width: usize, out: &mut Buffer) -> Result {
        expect("upload", "values beyond the last row", values.len() % width, 0)?;
        out.reshape(values.len() / width, width)?.copy_from_slice(values);
        Ok(())
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        let out_of_memory = |_| Error::OutOfMemory { rows: buffer.rows(), width: buffer.width() };
        values.try_reserve_exact(buffer.values().len()).map_err(out_of_memory)?;
        values.extend_from_slice(buffer.values());
        Ok(values)
    }

    fn download_into(&self, buffer: &Buffer, out: &mut [f32]) -> Result {
        expect("download_into", "values", out.len(), buffer.values().len())?;
        self.copy(buffer.values(), out);
        Ok(())
    }

    fn zeros(&self, rows: usize, width: usize) -> Result<Buffer> {
        Buffer::zeros(rows, width)
    }

    fn copy_rows(&self, rows: &Buffer, table: &mut Buffer, first_row: usize) -> Result {
        expect("copy_rows", "columns", rows.width(), table.width())?;
        self.copy(rows.values(), &mut table.values_mut()[first_row * rows.width()..]);
        Ok(())
    }

    fn load_index(&self, index: Vec<u32>) -> Result<Vec<u32>> {
        Ok(index)
    }

    fn read_index<'a>(&self, index: &'a Vec<u32>) -> Result<Cow<'a, [u32]>> {
        Ok(index.into())
    }

    fn room(&self) -> Option<u64> {
        None
    }

    fn working_bytes(&self, threads: usize, width: usize, weights: usize) -> u64 {
        let packed = weights * size_of::<f32>();
        (threads * tasks::Scratch::bytes_for(width)
            + reduce::partial_bytes(threads, weights)
            + packed) as u64
    }

    fn load_features(&self, table: Table, scaling: Option<&Scaling>) -> Result<rows::Features> {
        rows::Features::new(table, scaling)
    }

    fn load_edges(
        &self,
        edges: graphmill_sample::Edges,
        nodes: &[u32],
        weighting: Weighting,
        reversible: bool,
    ) -> Result<edges::Edges> {
        edges::Edges::new(edges, nodes, weighting, reversible)
    }

    fn combine(&self, operation: Combine<'_, Self>, out: &mut Buffer) -> Result {
        combine::forward(self, operation, out)
    }

    fn combine_backward(
        &self,
        gradient: &mut Buffer,
        activation: Option<(Activation<'_, Self>, &Buffer)>,
        weights: Vec<WeightGradient<'_, Self>>,
        bias: Option<&mut Buffer>,
    ) -> Result {
        backward::parameter_gradients(self, gradient, Given::Gradient(activation), weights, bias)
    }

    fn chain_backward(
        &self,
        gradient: Combine<'_, Self>,
        activation: Activation<'_, Self>,
        [result, _]: [&mut Buffer; 2],
        weights: Vec<WeightGradient<'_, Self>>,
        bias: Option<&mut Buffer>,
    ) -> Result {
        expect("chain_backward", "gradient rows", gradient.rows, result.rows())?;
        expect("chain_backward", "gradient columns", gradient.width, result.width())?;
        let given = Given::Result(activation, sum::Sum::new(self, &gradient)?);
        backward::parameter_gradients(self, result, given, weights, bias)
    }

    fn sum_messages(&self, messages: &Messages<'_, Self>, out: &mut Buffer) -> Result {
        bundle::forward(self, messages, out)
    }

    fn sum_messages_backward(
        &self,
        messages: &Messages<'_, Self>,
        gradient: &Buffer,
        out: MessageGradients<'_, Self>,
    ) -> Result {
        bundle::backward(self, messages, gradient, out)
    }

    fn edge_max(&self, edges: &edges::Edges, input: Rows<'_, Self>, out: &mut Buffer) -> Result {
        maxima::forward(self, edges, input, out)
    }

    fn edge_max_backward(
        &self,
        maxima: Maxima<'_, Self>,
        gradient: &mut Buffer,
        out: &mut Buffer,
    ) -> Result {
        maxima::backward(self, maxima, gradient, out)
    }

    fn fold_attention(&self, weight: &Buffer, vectors: [&Buffer; 2], out: &mut Buffer) -> Result {
        attention::fold(weight, vectors, out)
    }

    fn fold_attention_backward(
        &self,
        gradient: &Buffer,
        weight: (&Buffer, &mut Buffer),
        vectors: [(&Buffer, &mut Buffer); 2],
    ) -> Result {
        attention::fold_backward(gradient, weight, vectors)
    }

    fn edge_softmax(
        &self,
        edges: &edges::Edges,
        scores: Rows<'_, Self>,
        scale: f32,
        out: &mut Buffer,
    ) -> Result {
        attention::softmax(self, edges, scores, scale, out)
    }

    fn edge_softmax_backward(
        &self,
        attended: Attended<'_, Self>,
        gradient: &Buffer,
        out: &mut Buffer,
    ) -> Result {
        attention_backward::softmax_backward(self, attended, gradient, out)
    }

    fn chain_attention_backward(
        &self,
        attended: Attended<'_, Self>,
        gradient: Combine<'_, Self>,
        out: AttentionGradients<'_, Self>,
    ) -> Result {
        attention_backward::chain_backward(self, attended, gradient, out)
    }

    fn layer_norm(
        &self,
        input: &Buffer,
        affine: [&Buffer; 2],
        activation: Activation<'_, Self>,
        out: &mut Buffer,
    ) -> Result {
        norm::forward(self, input, affine, activation, out)
    }

    fn layer_norm_backward(
        &self,
        gradient: &mut Buffer,
        activation: (Activation<'_, Self>, &Buffer),
        input: &Buffer,
        weight: &Buffer,
        affine_gradients: [&mut Buffer; 2],
    ) -> Result {
        norm::backward(self, gradient, activation, input, weight, affine_gradients)
    }

    fn loss(
        &self,
        loss: Loss,
        logits_and_targets: [&Buffer; 2],
        scale: f32,
        losses: &mut Buffer,
        gradient: &mut Buffer,
    ) -> Result {
        loss::compute(self, loss, logits_and_targets, scale, losses, gradient)
    }

    fn multiply_values(
        &self,
        multiplication: Multiplication,
        factors: [&Buffer; 2],
        out: &mut Buffer,
    ) -> Result {
        value_product::compute(self, multiplication, factors, out)
    }

    fn pair_loss(
        &self,
        loss: PairLoss,
        scores: Ranked<'_, Self>,
        scale: f32,
        losses: &mut Buffer,
    ) -> Result {
        pair_loss::compute(self, loss, scores, scale, losses)
    }

    fn clip(&self, gradients: Vec<&mut Buffer>, limit: f32) -> Result {
        clip::to_norm(self, gradients, limit);
        Ok(())
    }

    fn adam(
        &self,
        step: AdamStep,
        gradient: &Buffer,
        rows: Option<&Vec<u32>>,
        parameter_and_moments: [&mut Buffer; 3],
    ) -> Result {
        adam::update(self, step, gradient, rows, parameter_and_moments)
    }

    fn adam_for_all(&self, step: AdamStep, parameters: Vec<AdamState<'_, Self>>) -> Result {
        adam::update_all(self, step, parameters)
    }
}
