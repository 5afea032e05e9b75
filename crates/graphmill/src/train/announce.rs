//! The lines that tell the user what a run is about to do.

use graphmill_kernels::Device;
use graphmill_models::{Model, Role};
use graphmill_sample::Fanout;

use super::plan::{TrainingPlan, counted};
use crate::config::{ClassWeights, Model as Family, Norm, Settings};

/// Describes the model, its sampler and, if there are several, the ranks.
pub(crate) fn announce_model<D: Device>(plan: &TrainingPlan<'_, D>, model: &Model<D>) {
    let context = plan.context;
    let settings = plan.settings();
    context.note(format!("model     {}", describe_model(settings, model)));
    if let Some(links) = settings.links {
        context.note(format!("decoder   {}", links.in_words()));
    }
    if settings.model != Family::Embedding {
        context.note(format!("sampler   {}: {}", describe_sampler(settings), describe_hops(plan)));
    }
    match settings.windows.as_deref() {
        Some(_) if plan.bound.dataset.time_scale().is_none() => {
            context.note("inputs    each node's counts and means over all its edges");
        }
        Some(windows) => context.note(format!(
            "inputs    each row's age, and the counts, means and recency of its past; windows {windows}"
        )),
        None => {}
    }
    if let ranks @ 2.. = context.ranks().size() {
        let data = if plan.bound.parts().is_some() { "one part" } else { "the whole graph" };
        let share = settings.batch_size.div_ceil(ranks);
        let examples = if settings.links.is_some() { "edges" } else { "seed nodes" };
        context.note(format!(
            "ranks     {ranks}, each with {data} and up to {share} {examples} per batch"
        ));
    }
}

/// Describes the length of training, the optimiser and the validation.
pub(crate) fn announce_training<D: Device>(plan: &TrainingPlan<'_, D>) {
    let context = plan.context;
    let settings = plan.settings();
    let mut facts = vec![
        counted(plan.epoch_count(), "epoch"),
        format!("{} per epoch", counted(plan.steps_per_epoch(), "step")),
        format!("batch size {}", settings.batch_size),
    ];
    facts.extend(settings.max_steps.map(|steps| format!("at most {steps} steps")));
    facts.extend(settings.patience.map(|patience| format!("patience {patience}")));
    if settings.class_weights == ClassWeights::Balanced {
        facts.push("balanced class weights".into());
    }
    facts.push(format!("lr {}", settings.lr));
    let optimization = &settings.optimization;
    if optimization.warmup_steps > 0 {
        facts.push(format!("{} of warm-up", counted(optimization.warmup_steps, "step")));
    }
    facts.extend(optimization.schedule.map(|schedule| format!("{schedule} schedule")));
    facts.extend(optimization.optimizer.map(|optimizer| optimizer.to_string()));
    facts.push(format!("weight decay {}", settings.weight_decay));
    facts.extend(optimization.clip_norm.map(|limit| format!("gradients clipped to {limit}")));
    facts.push(format!("seed {}", settings.seed));
    let each = if context.ranks().size() > 1 { " per rank" } else { "" };
    facts.push(counted(context.threads() as u64, "thread") + each);
    context.note(format!("training  {}", facts.join(", ")));

    let validation = match (settings.eval, settings.eval_every) {
        (None, _) => "no validation".into(),
        (Some(eval), 1) => format!("{eval} validation each epoch"),
        (Some(eval), every) => format!("{eval} validation every {every} epochs"),
    };
    context.note(format!("metric    {}, {validation}", settings.metric));
}

fn describe_model<D: Device>(settings: &Settings, model: &Model<D>) -> String {
    let has_hidden_layer = model.depth() > 1;
    let mut facts = vec![settings.model.to_string()];
    if settings.model != Family::Embedding {
        facts.push(counted(settings.num_neighbors.len() as u64, "layer"));
    }
    facts.extend(
        (has_hidden_layer || settings.links.is_some())
            .then(|| format!("hidden {}", settings.hidden)),
    );
    facts.extend(settings.heads.map(|heads| format!("{heads} heads")));
    facts.extend(settings.extras.in_words());
    if has_hidden_layer && (settings.dropout > 0.0 || !settings.model.is_light()) {
        if settings.norm == Norm::Layer {
            facts.push("layer norm".into());
        }
        facts.push(format!("dropout {}", settings.dropout));
    }
    let used = model.parameters().iter().filter(|it| it.role != Role::Unused);
    let parameters: usize = used.map(|it| it.size()).sum();
    format!("{}: {parameters} parameters", facts.join(", "))
}

fn describe_sampler(settings: &Settings) -> String {
    let mut facts = vec![settings.sampler.to_string()];
    if settings.layer_dependency == Some(true) {
        facts.push("layer dependency".into());
    }
    if let Some(batches @ 2..) = settings.batch_dependency {
        facts.push(format!("batch dependency {batches}"));
    }
    facts.join(", ")
}

/// Which hop gets which fan-out, and which relations get another.
fn describe_hops<D: Device>(plan: &TrainingPlan<'_, D>) -> String {
    let mut hops = Vec::new();
    let spec = &plan.bound.spec;
    // Any layer of pairs has no fan-out of the user's.
    let end = spec.convolution_hops().end;
    let given = &spec.fanouts[end - plan.settings().num_neighbors.len()..end];
    for (hop, fanouts) in given.iter().enumerate() {
        let usual =
            u32::try_from(plan.settings().num_neighbors[hop]).map_or(Fanout::All, Fanout::AtMost);
        let mut others = Vec::new();
        for (relation, &fanout) in fanouts[..plan.bound.graph.relations.len()].iter().enumerate() {
            if fanout != usual {
                others.push(format!(
                    "{} {}",
                    plan.bound.dataset.triplet(relation),
                    in_words(fanout)
                ));
            }
        }
        let others =
            if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
        hops.push(match hop {
            0 => format!("{} neighbours{others} of the seed nodes", in_words(usual)),
            _ => format!("{}{others} at hop {}", in_words(usual), hop + 1),
        });
    }
    hops.join(", ")
}

fn in_words(fanout: Fanout) -> String {
    match fanout {
        Fanout::All => "all".into(),
        Fanout::AtMost(most) => most.to_string(),
    }
}
