//! A weight, laid out once for all the tiles that it multiplies.

use rayon::prelude::*;

use super::Cpu;
use super::ahead::Ahead;
use super::buffer::Lent;
use super::matrix::{Tile, View, head_columns};
use super::product::{Layout, add_product, pack};
use crate::{Product, Result};

/// One packed `[from, to]` matrix per head.
pub(super) struct Multiplier<'a> {
    matrices: Lent<'a>,
    layout: Layout,
    shape: [usize; 2],
}

/// Each head's matrix, as what maps `from` columns to `to` columns.
fn matrices(product: Product<'_, Cpu>) -> impl Iterator<Item = View<'_>> {
    let Product { weight, heads, transposed } = product;
    weight.values().chunks(weight.values().len() / heads).map(move |values| {
        let matrix = View::of(values, weight.width());
        if transposed { matrix } else { matrix.transposed() }
    })
}

/// `from` and `to`.
pub(super) fn shape(product: Product<'_, Cpu>) -> [usize; 2] {
    let (outputs, inputs) = (product.weight.rows() / product.heads, product.weight.width());
    if product.transposed { [outputs, inputs] } else { [inputs, outputs] }
}

impl<'a> Multiplier<'a> {
    /// For rows of that [`density`](super::product::density).
    pub fn new(cpu: &'a Cpu, product: Product<'_, Cpu>, density: f32) -> Result<Self> {
        let [from, to] = shape(product);
        let layout = Layout::new(cpu, density, from, to);
        let mut packed = cpu.pool.lend(product.heads, layout.size())?;
        let mut panels = Vec::new();
        for (matrix, packed) in matrices(product).zip(packed.values_mut().chunks_mut(layout.size()))
        {
            panels.extend(layout.split(packed).map(|(columns, to)| (matrix.narrowed(columns), to)));
        }
        cpu.in_parallel(|tasks| {
            panels.into_par_iter().try_for_each(|(from, to)| tasks.run(|| pack(cpu, from, to)))
        })?;
        Ok(Self { matrices: packed, layout, shape: [from, to] })
    }

    /// The values that it holds.
    pub fn size(&self) -> usize {
        self.matrices.values().len()
    }

    pub fn skips_zeros(&self) -> bool {
        self.layout.skips_zeros()
    }

    /// Adds the product of `rows` to as many of `out`.
    pub fn add_to(
        &self,
        cpu: &Cpu,
        rows: View<'_>,
        out: &mut Tile<'_>,
        ahead: &mut Ahead,
    ) -> Result {
        let [from, to] = self.shape;
        (0..self.matrices.rows()).try_for_each(|head| {
            let left = rows.narrowed(head_columns(rows.columns, from, head));
            let out = out.part(0..rows.rows, head_columns(out.width, to, head));
            add_product(cpu, out, left, (self.layout, self.matrices.row(head)), ahead)
        })
    }
}
