"""Link prediction from Python: training, scores of pairs, recommendations and embeddings."""

import csv
import subprocess
import sys

import graphmill
import numpy as np
import pytest


def command(*words):
    subprocess.run([sys.executable, "-m", "graphmill", *map(str, words)], check=True)


@pytest.fixture(scope="module")
def purchases(tmp_path_factory):
    """Users have names and items have numbers. Each user buys within one of three groups."""
    folder = tmp_path_factory.mktemp("links")
    random = np.random.default_rng(0)
    rows = [
        f"u{user},{100 + user % 3 + 3 * pick}"
        for user in range(40)
        for pick in random.choice(10, size=6, replace=False)
    ]
    (folder / "buys.csv").write_text("\n".join(["user,item", *rows]))
    types = ["--src-type", "user", "--dst-type", "item", "--task", "link"]
    command("import", "--edges", folder / "buys.csv", *types, "--out", folder / "data")
    return graphmill.train(folder / "data", out=folder / "run", epochs=5, progress=False)


def test_recommendations_are_those_of_the_command_under_ids_of_their_own_kind(purchases, tmp_path):
    command("predict", purchases.path, "--top", 3, "--out", tmp_path / "top.csv")
    with (tmp_path / "top.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["src"] == "u7"]
    [best] = purchases.recommend(["u7"], 3)
    assert [item for item, _ in best] == [int(row["dst"]) for row in rows]
    assert [score for _, score in best] == pytest.approx([float(row["score"]) for row in rows])
    assert purchases.scores["test"] > purchases.scores.baseline


def test_a_score_is_the_dot_product_of_two_embeddings(purchases):
    users = purchases.embeddings(["u1", "u2"], node_type="user")
    items = purchases.embeddings([101, 100], node_type="item")
    scores = purchases.score_pairs(["u1", "u2"], np.array([101, 100]))
    np.testing.assert_allclose(scores, (users * items).sum(axis=1), rtol=1e-4, atol=1e-5)
    assert purchases.embeddings(node_type="item").shape == (30, 64)


def test_a_wrong_question_names_its_cause(purchases):
    with pytest.raises(ValueError, match="no 'item' has the id \"7\""):
        purchases.score_pairs(["u1"], [7])
    with pytest.raises(ValueError, match="src has 2 ids, and dst has 1"):
        purchases.score_pairs(["u1", "u2"], [100])
    with pytest.raises(ValueError, match="give a node_type"):
        purchases.embeddings()
    with pytest.raises(ValueError, match="predicts links, and no labels"):
        purchases.predict()
    with pytest.raises(ValueError, match="cannot be built in PyG"):
        purchases.to_pyg()
    with pytest.raises(ValueError, match="k must be"):
        purchases.recommend(["u1"], 0)
