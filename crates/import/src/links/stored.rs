//! Splitting the edges of a stored graph at random as they stream past, so that none is held.

use graphmill_dataset::{LinkSplitEntry, NewLinks, Pair, PairsWriter, Split, TargetRelation};

use super::abridged;
use super::lots::{Lots, drawn_note};
use super::reverses::{StoredGraph, distinct};
use super::store::set_links;
use crate::builder::{Builder, Triplet};
use crate::splits::ends;
use crate::{Error, Result};

/// Lots are counted by this many of their top bits, and a split ends between two such groups.
const GROUP_BITS: u32 = 18;

/// What becomes of a relation. The numbers are places among the targets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It is copied, and only carries messages.
    Messages,
    Target(u32),
    ReverseOf(u32),
    /// It repeats a target or its reverse, and would show a batch its own pairs.
    LeftOut,
}

/// The role of each relation of a graph.
pub(super) struct Plan {
    pub roles: Vec<Role>,
    /// With the numbers that the relations have in that graph.
    pub targets: Vec<TargetRelation>,
}

impl Plan {
    pub fn new(stored: &StoredGraph<'_>, relations: &[usize]) -> Result<Self> {
        let mut roles = vec![Role::Messages; stored.graph.relations.len()];
        let mut targets = Vec::new();
        for (number, &relation) in (0..).zip(relations) {
            if roles[relation] != Role::Messages {
                let name = stored.dataset.triplet(relation);
                let problem = format!("{name} repeats or reverses another target; leave one out");
                return Err(Error::Usage(problem));
            }
            roles[relation] = Role::Target(number);
            let reverses = stored.reverses_of(relation)?;
            let mut reverse = reverses.is_symmetric.then_some(relation);
            for other in reverses.relations {
                roles[other] =
                    if reverse.is_none() { Role::ReverseOf(number) } else { Role::LeftOut };
                reverse.get_or_insert(other);
            }
            let own = &stored.graph.relations[relation];
            let (source, destination) = (own.source, own.destination);
            targets.push(TargetRelation { relation, reverse, source, destination });
        }
        Ok(Self { roles, targets })
    }
}

/// The relations that `--target` names, or else the only one that it could.
fn chosen_relations(stored: &StoredGraph<'_>, wanted: &[String]) -> Result<Vec<usize>> {
    let count = stored.graph.relations.len();
    let triplets: Vec<_> = (0..count).map(|relation| stored.dataset.triplet(relation)).collect();
    let known = abridged(&triplets);
    if wanted.is_empty() {
        return match count {
            0 => Err(Error::Usage("--task link: the graph has no edges".into())),
            1 => Ok(vec![0]),
            2 if stored.reverses_of(0)?.relations == [1] => Ok(vec![0]),
            _ => Err(Error::Usage(format!(
                "--task link: say with --target which relation is to be predicted; they are {known}"
            ))),
        };
    }
    let find = |name: &String| {
        let is_meant =
            |&at: &usize| stored.graph.relations[at].name == name || triplets[at] == *name;
        match (0..count).filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(Error::Usage(format!("--target {name}: the relations are {known}"))),
            [first, ..] => Err(Error::Usage(format!(
                "--target {name}: several relations have that name; give one in full, as {}",
                triplets[first]
            ))),
        }
    };
    wanted.iter().map(find).collect()
}

/// Decides the split of any pair of the targets from the pair alone.
struct Dealer<'a> {
    targets: &'a [TargetRelation],
    lots: Vec<Lots>,
    /// For each split, the first group of lots that is beyond it.
    group_ends: [usize; 3],
}

impl<'a> Dealer<'a> {
    fn new(
        stored: &StoredGraph<'_>,
        targets: &'a [TargetRelation],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let lots_of = |target: &TargetRelation| {
            let name = stored.graph.relations[target.relation].name;
            Lots::new(&builder.options, name, target.is_symmetric())
        };
        let lots = targets.iter().map(lots_of).collect();
        let mut dealer = Self { targets, lots, group_ends: [1 << GROUP_BITS; 3] };
        let ratio = builder.options.link_ratio();
        if ratio[0] >= 1.0 {
            return Ok(dealer);
        }
        let mut counts = vec![0_usize; 1 << GROUP_BITS];
        for (relation, target) in (0..).zip(targets) {
            stored.for_each_list(target.relation, "counting pairs", |destination, sources| {
                let pairs = distinct(sources).map(|source| Pair { relation, source, destination });
                for pair in pairs.filter(|&pair| is_listed(target, pair)) {
                    counts[dealer.group(pair)] += 1;
                }
                Ok(())
            })?;
        }
        let mut total = 0;
        let mut add = |count: &usize| {
            total += count;
            total
        };
        let totals: Vec<_> = counts.iter().map(&mut add).collect();
        dealer.group_ends =
            ends(ratio, total).map(|end| 1 + totals.partition_point(|&it| it < end));
        Ok(dealer)
    }

    #[inline]
    fn group(&self, pair: Pair) -> usize {
        let target = &self.targets[pair.relation as usize];
        // Many graphs come with a loop added at each node. Predicting those would flatter a model.
        if pair.source == pair.destination && target.source == target.destination {
            return 0;
        }
        let lot = self.lots[pair.relation as usize].of(pair.source.into(), pair.destination.into());
        (lot >> (u64::BITS - GROUP_BITS)) as usize
    }

    #[inline]
    fn split(&self, pair: Pair) -> Option<Split> {
        let group = self.group(pair);
        Split::ALL.into_iter().find(|&split| group < self.group_ends[split as usize])
    }
}

/// Whether a split lists `pair` in this direction.
#[inline]
fn is_listed(target: &TargetRelation, pair: Pair) -> bool {
    !target.is_symmetric() || pair.source <= pair.destination
}

/// Writes `relation` anew. `keep` is given each destination and its sources, and lists those that stay.
pub(super) fn rewrite(
    stored: &StoredGraph<'_>,
    relation: usize,
    builder: &mut Builder<'_>,
    mut keep: impl FnMut(u32, &[u32], &mut Vec<u32>) -> Result<()>,
) -> Result<usize> {
    let triplet = triplet_of(stored, relation);
    let mut writer = builder.writer.relation(triplet.source, &triplet.name, triplet.destination)?;
    writer.columns = stored.dataset.edge_columns(relation).cloned();
    let mut kept = Vec::new();
    stored.for_each_list(relation, "writing edges", |destination, sources| {
        kept.clear();
        keep(destination, sources, &mut kept)?;
        if !kept.is_empty() {
            writer.skip_to(destination)?;
            writer.extend(&kept)?;
        }
        Ok(())
    })?;
    writer.skip_to(builder.count(triplet.destination))?;
    builder.add_settled(triplet, writer)
}

/// Writes `relation` as it is.
pub(super) fn copy(
    stored: &StoredGraph<'_>,
    relation: usize,
    builder: &mut Builder<'_>,
) -> Result<usize> {
    rewrite(stored, relation, builder, |_, sources, kept| {
        kept.extend_from_slice(sources);
        Ok(())
    })
}

pub(crate) fn triplet_of(stored: &StoredGraph<'_>, relation: usize) -> Triplet {
    let own = &stored.graph.relations[relation];
    Triplet { source: own.source, name: own.name.into(), destination: own.destination }
}

pub(super) fn note_left_out(stored: &StoredGraph<'_>, relation: usize, builder: &mut Builder<'_>) {
    let name = stored.dataset.triplet(relation);
    builder.notes.push(format!("{name} is left out, since it only repeats the pairs to predict"));
}

/// Gives `builder`, which has the nodes of `stored`, its relations and a task on their links.
pub(super) fn split_at_random(stored: &StoredGraph<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let plan = Plan::new(stored, &chosen_relations(stored, &builder.options.target)?)?;
    let dealer = Dealer::new(stored, &plan.targets, builder)?;
    builder.notes.push(drawn_note(&builder.options));
    let [train, valid, test] =
        Split::ALL.map(|it| builder.writer.link_pairs(it, plan.targets.len()));
    let mut pairs = [train?, valid?, test?];

    let mut new_numbers = vec![0; plan.roles.len()];
    for (number, &role) in plan.roles.iter().enumerate() {
        match role {
            Role::LeftOut => note_left_out(stored, number, builder),
            Role::Messages => new_numbers[number] = copy(stored, number, builder)?,
            Role::Target(target) => {
                new_numbers[number] = write_target(stored, &dealer, target, &mut pairs, builder)?;
            }
            Role::ReverseOf(relation) => {
                new_numbers[number] = rewrite(stored, number, builder, |source, others, kept| {
                    let trains = |&destination: &u32| {
                        dealer.split(Pair { relation, source, destination }) == Some(Split::Train)
                    };
                    kept.extend(distinct(others).filter(trains));
                    Ok(())
                })?;
            }
        }
    }
    let renumbered = |target: &TargetRelation| TargetRelation {
        relation: new_numbers[target.relation],
        reverse: target.reverse.map(|reverse| new_numbers[reverse]),
        ..*target
    };
    let relations = plan.targets.iter().map(renumbered).collect();
    let [train, valid, test] = pairs.map(|writer| writer.finish().map(LinkSplitEntry::of));
    set_links(builder, NewLinks { relations, metric: None, splits: [train?, valid?, test?] })
}

/// Writes the training pairs of target number `relation` as edges, and all its pairs to `splits`.
fn write_target(
    stored: &StoredGraph<'_>,
    dealer: &Dealer<'_>,
    relation: u32,
    splits: &mut [PairsWriter; 3],
    builder: &mut Builder<'_>,
) -> Result<usize> {
    let target = &dealer.targets[relation as usize];
    rewrite(stored, target.relation, builder, |destination, sources, kept| {
        for source in distinct(sources) {
            let pair = Pair { relation, source, destination };
            let Some(split) = dealer.split(pair) else { continue };
            if split == Split::Train {
                kept.push(source);
            }
            if is_listed(target, pair) {
                splits[split as usize].push(pair)?;
            }
        }
        Ok(())
    })
}
