//! Sharing memory out before training starts: the model, a batch, and a cache with what is left.

use graphmill_dataset::Size;
use graphmill_kernels::Device;
use graphmill_sample::Block;

use crate::trainer::Trainer;
use crate::{CachePolicy, Error, ErrorKind, Eval, Result};

/// Tiles, buffers of reads and writes, and what the allocator holds back.
const OVERHEAD: u64 = 96 << 20;
/// A gradient, Adam's two moments, the best model, and a copy on its way into a checkpoint.
const COPIES_OF_A_PARAMETER: u64 = 5;
/// Of a batch's rows, one is being read while another is in use.
const ROWS_UNDER_WAY: u64 = 2;
const BYTES_PER_EDGE: u64 = 20;

fn row_buffers<D: Device>(trainer: &Trainer<'_, D>, blocks: &[Block]) -> u64 {
    let (inputs, types) = (&trainer.setup.problem.inputs, blocks[0].nodes.iter().enumerate());
    ROWS_UNDER_WAY
        * types.map(|(it, nodes)| nodes.len() * inputs.copied_bytes(it)).sum::<usize>() as u64
}

/// What training needs with batches like `blocks`, with a fifth more since batches vary.
fn needs<D: Device>(trainer: &Trainer<'_, D>, blocks: &[Block]) -> u64 {
    let problem = &trainer.setup.problem;
    let edges: usize = blocks.iter().flat_map(|it| &it.edges).map(|it| it.sources.len()).sum();
    let sampled = edges as u64 * BYTES_PER_EDGE * problem.context.batches_under_way();
    let batch = sampled + row_buffers(trainer, blocks) + trainer.activation_bytes(blocks);
    let parameters: usize =
        trainer.model.parameters().iter().map(|it| it.size() * size_of::<f32>()).sum();
    OVERHEAD + COPIES_OF_A_PARAMETER * parameters as u64 + batch + batch / 5
}

/// Refuses a batch that does not fit, and opens the cache if the features are on disk.
pub(crate) fn share_memory<D: Device>(trainer: &Trainer<'_, D>) -> Result {
    let (problem, settings) = (&trainer.setup.problem, trainer.setup.settings());
    let (context, storage, spare) =
        (problem.context, problem.context.storage(), problem.inputs.spare_memory(problem.context));
    let first_batch = |size| context.compute(|| trainer.first_batch(size));
    let blocks = first_batch(settings.batch_size)?;
    let (needed, policy) =
        (needs(trainer, &blocks), storage.cache_policy.unwrap_or(CachePolicy::Lookahead));
    // A cache never takes more than all the rows, with their bookkeeping, but its window comes on top.
    let rows = blocks[0].nodes.iter().map(Vec::len).sum::<usize>() as u64;
    let useful = |size: u64| size.min(problem.inputs.cached_bytes(policy));
    let window = |size| problem.inputs.window_bytes(useful(size), policy, rows);
    let asked =
        storage.cpu_cache_size.map_or(Ok(0), |size| window(size).map(|it| it + useful(size)))?;
    if needed + asked > spare.bytes {
        let mut size =
            blocks.last().map_or(1, |it| it.destinations.iter().sum::<usize>()).next_power_of_two()
                / 2;
        while size > 0 && needs(trainer, &first_batch(size)?) + asked > spare.bytes {
            size /= 2;
        }
        let way_out = match size {
            _ if needed <= spare.bytes => "lower --cpu-cache-size".into(),
            0 => format!(
                "no batch size would fit, so allow {} more",
                Size(needed + asked - spare.bytes)
            ),
            size => format!("--batch-size {size} would fit"),
        };
        let cache = if asked > 0 {
            format!(" beside {} for the cache", Size(asked))
        } else {
            String::new()
        };
        let (size, needed, left) = (settings.batch_size, Size(needed), Size(spare.bytes));
        let message = format!(
            "a batch of {size} needs about {needed}{cache}, and {} leaves {left}; {way_out}",
            spare.bound
        );
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    if !problem.inputs.is_on_disk() {
        return Ok(());
    }
    // Exact validation runs while the cache is full, and is faster the more room it has.
    let left = spare.bytes - needed;
    let share = if settings.eval == Some(Eval::Exact) { left / 2 } else { left / 10 * 9 };
    let size = useful(storage.cpu_cache_size.unwrap_or(share.saturating_sub(window(share)?)));
    // It also gets the buffers of the batches' rows.
    let beside = left.saturating_sub(size + window(size)?) + row_buffers(trainer, &blocks);
    let method = problem.inputs.set_cache(size, policy, beside)?;
    let cache =
        if size > 0 { format!("a cache of {} ({policy})", Size(size)) } else { "no cache".into() };
    context.note(format!("features  on disk, with {cache}; {method}"));
    Ok(())
}
