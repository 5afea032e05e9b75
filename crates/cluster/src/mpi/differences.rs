//! Saying briefly which ranks hold which value.

use std::collections::{HashMap, HashSet};

/// The most ranges in a list of ranks, and the most values of one fact, that are spelled out.
const SHOWN: usize = 6;

/// Such as "rank 3" or "ranks 0-2, 5", from ranks in rising order.
pub fn name_ranks(ranks: &[usize]) -> String {
    let runs: Vec<_> = ranks.chunk_by(|a, b| a + 1 == *b).collect();
    let (shown, rest) = runs.split_at(runs.len().min(SHOWN));
    let range = |run: &&[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let list = shown.iter().map(range).collect::<Vec<_>>().join(", ");
    match (ranks.len(), rest.concat().len()) {
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {more} more"),
    }
}

/// Each distinct one of the ranks' `values` with the ranks that hold it, by its first rank.
pub fn holders<'a>(
    values: impl IntoIterator<Item = Option<&'a str>>,
) -> Vec<(Option<&'a str>, Vec<usize>)> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for (rank, value) in values.into_iter().enumerate() {
        holders.entry(value).or_default().push(rank);
    }
    let mut holders: Vec<_> = holders.into_iter().collect();
    holders.sort_by_key(|it| it.1[0]);
    holders
}

/// A line for each fact that is not the same on all ranks.
pub fn differences(facts: &[Vec<(String, String)>]) -> Vec<String> {
    let mut seen = HashSet::new();
    let names = facts.iter().flatten().map(|it| &it.0).filter(|it| seen.insert(*it));
    let line = |name: &String| {
        let values = facts.iter().map(|own| own.iter().find(|it| it.0 == *name));
        let holders = holders(values.map(|it| Some(it?.1.as_str())));
        let held = |(value, ranks): &(Option<&str>, Vec<usize>)| {
            format!("{} on {}", value.unwrap_or("absent"), name_ranks(ranks))
        };
        let mut parts: Vec<_> = holders.iter().take(SHOWN).map(held).collect();
        if holders.len() > SHOWN {
            parts.push(format!("and {} more", holders.len() - SHOWN));
        }
        (holders.len() > 1).then(|| format!("{name}: {}", parts.join("; ")))
    };
    names.filter_map(line).collect()
}

/// The distinct `messages` of the ranks, each after its ranks unless all gave the same.
pub fn distinct_messages(messages: &[&str]) -> Vec<String> {
    let holders = holders(messages.iter().map(|&it| Some(it).filter(|it| !it.is_empty())));
    let line = |(message, ranks): &(Option<&str>, Vec<usize>)| match holders.len() {
        1 => message.map(String::from),
        _ => message.map(|message| format!("{}: {message}", name_ranks(ranks))),
    };
    holders.iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_ranks_make_short_lines() {
        let facts_of = |rank: usize| {
            let facts = [("same", 1), ("odd", rank % 2), ("own", rank), ("rare", 7)];
            let facts = facts.into_iter().take(if rank == 500 { 4 } else { 3 });
            facts.map(|(name, value)| (name.to_owned(), value.to_string())).collect()
        };
        assert_eq!(
            differences(&(0..1000).map(facts_of).collect::<Vec<_>>()),
            [
                "odd: 0 on ranks 0, 2, 4, 6, 8, 10 and 494 more; \
                 1 on ranks 1, 3, 5, 7, 9, 11 and 494 more",
                "own: 0 on rank 0; 1 on rank 1; 2 on rank 2; 3 on rank 3; 4 on rank 4; \
                 5 on rank 5; and 994 more",
                "rare: absent on ranks 0-499, 501-999; 7 on rank 500",
            ]
        );
    }

    #[test]
    fn a_message_names_its_ranks_unless_all_gave_it() {
        assert_eq!(distinct_messages(&["", ""]), [""; 0]);
        assert_eq!(distinct_messages(&["a", "a"]), ["a"]);
        assert_eq!(distinct_messages(&["", "a", "a", "b"]), ["ranks 1-2: a", "rank 3: b"]);
    }
}
