//! Sharing memory out before training starts: the model, a batch, and a cache with what is left.

use graphmill_dataset::{Size, Split};
use graphmill_features::Demand;
use graphmill_kernels::Device;
use graphmill_sample::{Block, BlockBuilder, Draw, Key, Purpose};

use crate::batches::sampler;
use crate::schedule::Schedule;
use crate::trainer::Trainer;
use crate::{Error, ErrorKind, Eval, Result};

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
    let batch = sampled
        + row_buffers(trainer, blocks)
        + trainer.workspace.bytes_for(trainer.setup.problem.device, &trainer.model, blocks);
    let parameters: usize =
        trainer.model.parameters().iter().map(|it| it.rows() * it.width() * size_of::<f32>()).sum();
    OVERHEAD + COPIES_OF_A_PARAMETER * parameters as u64 + batch + batch / 5
}

/// This rank's blocks of the first step, were its batch of `size`.
fn first_batch<D: Device>(trainer: &Trainer<'_, D>, size: usize) -> Result<Vec<Block>> {
    let (setup, problem) = (trainer.setup, &trainer.setup.problem);
    let (sampler, mut nodes) = (sampler(setup), setup.shuffled(0));
    nodes.truncate(size);
    let mut builder = BlockBuilder::new(&problem.graph, &*sampler, false);
    let schedule = Schedule::new(problem, nodes, size);
    problem.context.compute(|| schedule.sample(&mut builder, 0, setup.draw(0)))
}

/// Samples some batches that training will not see, and keeps the rows that they asked for most.
fn fill_remote_cache<D: Device>(trainer: &Trainer<'_, D>, bytes: u64) -> Result {
    let (setup, problem) = (trainer.setup, &trainer.setup.problem);
    let Some((owners, mut remote)) = problem.parts().zip(problem.inputs.remote()) else {
        return Ok(());
    };
    let (sampler, schedule) = (sampler(setup), setup.schedule(u64::MAX));
    let mut builder = BlockBuilder::new(&problem.graph, &*sampler, false);
    let (context, mut demand) = (problem.context, Demand::new(owners, &problem.graph.node_counts));
    for batch in 0..Demand::BATCHES {
        let draw = Draw { key: Key::new(Purpose::Foresee, batch), step: 0 };
        let blocks =
            context.compute(|| schedule.sample(&mut builder, batch % schedule.batches(), draw))?;
        demand.add(&blocks[0].nodes);
        context.advance("choosing the remote rows to keep", batch + 1, Demand::BATCHES, None)?;
        context.check_stop_together()?;
    }
    let (remote, on_disk) = (&mut *remote, problem.inputs.is_on_disk());
    let rows = context.compute(|| remote.fill_cache(&demand, bytes, on_disk))?;
    context.note(format!("cache     {rows} rows of other ranks, in up to {}", Size(bytes)));
    Ok(())
}

/// Refuses a batch that does not fit, and opens the host's caches. Returns what a GPU would need for
/// training, its copies of the batches' rows included.
pub(crate) fn share_memory<D: Device>(trainer: &Trainer<'_, D>) -> Result<u64> {
    let (problem, settings) = (&trainer.setup.problem, trainer.setup.settings());
    let (context, storage, spare) =
        (problem.context, problem.context.storage(), problem.inputs.spare_memory(problem.context));
    let (ranks, blocks) = (context.ranks(), first_batch(trainer, settings.batch_size)?);
    let (needed, policy) =
        (needs(trainer, &blocks), storage.policy_for(problem.dataset).map_err(Error::usage)?);
    let remote_size = storage.remote_cache_size.unwrap_or(0).min(problem.remote_bytes());
    // A cache never takes more than all the rows, with their bookkeeping, but its window comes on top.
    let rows = blocks[0].nodes.iter().map(Vec::len).sum::<usize>() as u64;
    let useful = |size: u64| size.min(problem.inputs.cached_bytes(policy));
    let window = |size| problem.inputs.window_bytes(useful(size), policy, rows);
    let asked =
        storage.cpu_cache_size.map_or(Ok(0), |size| window(size).map(|it| it + useful(size)))?
            + remote_size;
    let exceeds = |needed: u64| needed + asked > spare.bytes;
    if ranks.all().any(exceeds(needed)) {
        let nodes = trainer.setup.task.split_len(Split::Train);
        let mut size = settings.batch_size.min(nodes).next_power_of_two() / 2;
        while size > 0 && ranks.all().any(exceeds(needs(trainer, &first_batch(trainer, size)?))) {
            size /= 2;
        }
        let way_out = match size {
            _ if needed + remote_size > spare.bytes && needed <= spare.bytes => {
                "lower --remote-cache-size".into()
            }
            _ if needed <= spare.bytes => "lower --cpu-cache-size".into(),
            0 => format!(
                "no batch size would fit, so allow {} more",
                Size((needed + asked).saturating_sub(spare.bytes))
            ),
            size => format!("--batch-size {size} would fit"),
        };
        let cache = if asked > 0 {
            format!(" beside {} for the cache", Size(asked))
        } else {
            String::new()
        };
        let each = if ranks.size() > 1 { " per rank" } else { "" };
        let message = format!(
            "a batch of {} needs about {}{each}{cache}, and {} leaves {}; {way_out}",
            settings.batch_size,
            Size(needed),
            spare.bound,
            Size(spare.bytes)
        );
        let error = Error::new(ErrorKind::OutOfMemory, message);
        return ranks.agree(if exceeds(needed) { Err(error) } else { Ok(needed) });
    }
    if let Some(bytes @ 1..) = storage.remote_cache_size {
        fill_remote_cache(trainer, bytes)?;
    }
    let types = blocks[0].nodes.iter().enumerate();
    let copied: usize =
        types.filter_map(|(it, nodes)| Some(nodes.len() * problem.inputs.row_bytes(it)?)).sum();
    let on_gpu = needed + (ROWS_UNDER_WAY + 1) * copied as u64;
    if !problem.inputs.is_on_disk() {
        return Ok(on_gpu);
    }
    // Exact validation runs while the cache is full, and is faster the more room it has.
    let left = spare.bytes - needed - remote_size;
    let share = if settings.eval == Some(Eval::Exact) { left / 2 } else { left / 10 * 9 };
    let size = useful(storage.cpu_cache_size.unwrap_or(share.saturating_sub(window(share)?)));
    // It also gets the buffers of the batches' rows.
    let beside = left.saturating_sub(size + window(size)?) + row_buffers(trainer, &blocks);
    let method = problem.inputs.set_cache(size, policy, beside)?;
    let cache =
        if size > 0 { format!("a cache of {} ({policy})", Size(size)) } else { "no cache".into() };
    context.note(format!("features  on disk, with {cache}; {method}"));
    Ok(on_gpu)
}
