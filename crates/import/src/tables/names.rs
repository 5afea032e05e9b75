//! What the name of a column says about it.

use graphmill_dataset::Split;

use super::values::has_digit;

/// The column that holds the split, unless an option says otherwise.
pub(super) const USUAL_SPLIT_COLUMN: &str = "split";
const SOURCES: [&str; 5] = ["src", "source", "from", "head", "sender"];
const DESTINATIONS: [&str; 7] = ["dst", "dest", "destination", "target", "to", "tail", "receiver"];
const OTHER_USUAL: [&str; 9] =
    ["id", "node", "label", "class", "name", "weight", "split", "user", "type"];
const KEYS: [&str; 8] = ["id", "key", "uuid", "guid", "zip", "zipcode", "postcode", "phone"];
/// Over fractions, these are measurements.
const KEYS_IF_WHOLE: [&str; 4] = ["code", "index", "idx", "unnamed"];
const AMOUNTS: [&str; 16] = [
    "amount",
    "balance",
    "bytes",
    "cost",
    "count",
    "duration",
    "followers",
    "income",
    "length",
    "population",
    "price",
    "revenue",
    "salary",
    "size",
    "total",
    "views",
];

/// Words for things that edges often join. Those of one line may name one kind.
const KINDS: [&str; 7] = [
    "account actor author buyer client customer director driver employee investor listener member \
     patient person player reader reviewer seller student uid user viewer visitor voter",
    "album anime app article artist asin book content course document film game iid isbn item listing \
     movie news order page paper post product question recipe repo show sku song title track tweet video",
    "brand business company constructor firm hospital hotel merchant restaurant school shop store team vendor venue",
    "category community genre group hashtag keyword subject subreddit tag topic",
    "compound drug",
    "gene protein",
    "disease",
];

/// What two names have in common if they are the [`same`].
pub(super) fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

pub(super) fn same(a: &str, b: &str) -> bool {
    folded(a) == folded(b)
}

/// The words of `FromNodeId`, `from_node_id` or `id 1`, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_uppercase() && was_lower {
            spaced.push(' ');
        }
        was_lower = letter.is_lowercase();
        spaced.extend(if letter.is_alphabetic() { letter } else { ' ' }.to_lowercase());
    }
    spaced.split_whitespace().map(Into::into).collect()
}

/// The words run together, less an `id` or a `node` at the end, so that letter case cannot matter.
fn stem(name: &str) -> String {
    let joined = words(name).concat();
    let stem = joined.strip_suffix("id").unwrap_or(&joined);
    stem.strip_suffix("node").unwrap_or(stem).into()
}

/// `id`, `node`, `node_id`, or the same with the node type's name.
pub(super) fn is_id(name: &str, node_type: &str) -> bool {
    let joined = words(name).concat();
    let is_plain = !joined.is_empty() && stem(name).is_empty();
    (is_plain || joined == words(node_type).concat() + "id") && !has_digit(name)
}

/// Whether it is the name of a node type, perhaps with `id` after it.
pub(super) fn is_of_type(name: &str, node_type: &str) -> bool {
    same(name, node_type) || (!stem(name).is_empty() && stem(name) == words(node_type).concat())
}

/// Whether it names an edge's source (0) or its destination (1).
pub(super) fn edge_end(name: &str) -> Option<usize> {
    [&SOURCES[..], &DESTINATIONS].iter().position(|names| names.contains(&&*stem(name)))
}

/// The same, from the first word of a name such as `dst_ip`.
pub(super) fn hinted_end(name: &str) -> Option<usize> {
    edge_end(words(name).first()?)
}

/// The same, under the names that Neo4j's exports have.
pub(super) fn neo4j_end(name: &str) -> Option<usize> {
    let bare = name.split('(').next().unwrap_or(name);
    let ends = [["_start", ":start_id"], ["_end", ":end_id"]];
    ends.iter().position(|names| names.contains(&&*folded(bare)))
}

/// Whether the names of an edge's two ends are those of two kinds of thing.
pub(super) fn are_of_two_kinds(ends: [&str; 2]) -> bool {
    let kinds = ends.map(|name| {
        let words = words(name);
        let is_named = |thing: &str| {
            let is_thing =
                |word: &String| ["", "s", "id"].map(Some).contains(&word.strip_prefix(thing));
            words.iter().any(is_thing)
        };
        KINDS.map(|things| things.split_whitespace().any(is_named))
    });
    let share_a_kind = kinds[0].iter().zip(kinds[1]).any(|(&a, b)| a && b);
    kinds.iter().all(|it| it.contains(&true)) && !share_a_kind
}

/// Whether it is far likelier to be a column's name than a value.
pub(super) fn is_usual(name: &str) -> bool {
    let words = words(name);
    let is_numbered_id = words.len() == 1 && words[0] == "id" && !name.starts_with("id0");
    let is_plain = !has_digit(name);
    let is_known = edge_end(name).is_some() || OTHER_USUAL.contains(&&*words.concat());
    is_numbered_id || (is_plain && (is_known || words.last().is_some_and(|it| it == "id")))
}

/// Whether the numbers under it are codes, and not amounts. pandas' index has no name.
pub(super) fn is_key(name: &str, are_whole: bool) -> bool {
    let is_key =
        |word: &String| KEYS.contains(&&**word) || (are_whole && KEYS_IF_WHOLE.contains(&&**word));
    name.is_empty() || name.starts_with("__index_level") || words(name).last().is_some_and(is_key)
}

/// Whether the numbers under it are amounts, however many differ.
pub(super) fn is_amount(name: &str) -> bool {
    !is_key(name, true) && words(name).iter().any(|word| AMOUNTS.contains(&&**word))
}

/// The same for a label, of which more words say so. Among features, they would change what a table
/// has always been encoded as.
pub(super) fn is_amount_to_predict(name: &str) -> bool {
    let more = ["age", "days", "quantity", "sales", "score", "spend", "spent", "value"];
    is_amount(name) || words(name).iter().any(|word| more.contains(&&**word))
}

/// Whether it is what pandas calls the row numbers that it writes.
pub(super) fn is_row_number(name: &str) -> bool {
    name.is_empty() || ["index", "unnamed", "indexlevel"].contains(&&*words(name).concat())
}

pub(super) fn is_split(name: &str) -> bool {
    ["split", "fold", "subset"].contains(&&*words(name).concat())
}

/// Whether it is `label` again, or its code or name, as a join leaves them.
pub(super) fn is_form_of(name: &str, label: &str) -> bool {
    let bare = |name| {
        let mut words = words(name);
        words.pop_if(|last| ["id", "idx", "code", "name", "text"].contains(&&**last));
        words
    };
    same(name, label) || (!has_digit(name) && !bare(label).is_empty() && bare(name) == bare(label))
}

/// The split that a value stands for.
pub(super) fn split(word: &str) -> Option<Split> {
    match &*word.trim().to_lowercase() {
        "train" | "training" => Some(Split::Train),
        "val" | "valid" | "validation" | "dev" => Some(Split::Valid),
        "test" | "testing" => Some(Split::Test),
        _ => None,
    }
}

/// The split that a column such as `train_mask` or `is_test` marks.
pub(super) fn mask(name: &str) -> Option<Split> {
    match &words(name)[..] {
        [word, mask] | [mask, word] if mask == "mask" || mask == "is" => split(word),
        [word] if ["train", "val", "valid", "test"].contains(&&**word) => split(word),
        _ => None,
    }
}
