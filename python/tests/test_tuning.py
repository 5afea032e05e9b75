"""`graphmill.tune`."""

import json

import graphmill
import pytest

QUICK = {"hidden": 8, "epochs": 3, "trials": 3}


def test_it_is_the_search_of_the_command_line(tmp_path, python, capsys):
    run = graphmill.tune("demo", tmp_path / "ours", **QUICK)
    assert capsys.readouterr().err.count("  valid ") == 3
    flags = "tune demo --out theirs --hidden 8 --epochs 3 --trials 3 --json"
    *trials, tuned, done = map(json.loads, python("-m", "graphmill", *flags.split()).splitlines())
    assert [it["valid"] for it in run.tuning.trials] == [it["valid"] for it in trials]
    assert (run.tuning.command, run.scores["test"]) == (tuned["command"], done["test"])
    assert run.tuning.without_edges == tuned["without_edges"]
    assert graphmill.Run(tmp_path / "ours").tuning == run.tuning


def test_the_winners_options_train_it_again():
    run = graphmill.tune("demo", progress=False, **QUICK)
    again = graphmill.train("demo", progress=False, **run.tuning.options)
    assert (again.predict(probabilities=True) == run.predict(probabilities=True)).all()
    assert again.tuning is None


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"trials": 0}, ValueError, "trials"),
        ({"trials": "many"}, TypeError, "trials"),
        ({"runs": 2}, ValueError, "keeps one model"),
        ({"depth": 2}, TypeError, "there is no option depth"),
    ],
)
def test_a_wrong_argument_is_named(keywords, error, cause):
    with pytest.raises(error, match=cause):
        graphmill.tune("demo", **keywords)
