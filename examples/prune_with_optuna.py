"""Let Optuna choose settings, and end the trials that lag. It needs: pip install optuna"""

import argparse
from functools import partial
from typing import Any

import graphmill
import optuna


def objective(dataset: graphmill.Dataset, epochs: int, trial: optuna.Trial) -> float:
    def report(entry: dict[str, Any]) -> None:
        trial.report(entry["valid"], entry["epoch"])
        if trial.should_prune():
            raise optuna.TrialPruned

    run = graphmill.train(
        dataset,
        lr=trial.suggest_float("lr", 1e-5, 1e-1, log=True),
        hidden=trial.suggest_categorical("hidden", [16, 32, 64]),
        num_neighbors=[5, 5],
        epochs=epochs,
        # The test split has no part in choosing.
        no_test=True,
        on_epoch=report,
        progress=False,
    )
    return run.scores["valid"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo")
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.optimize(partial(objective, graphmill.open(args.data), args.epochs), args.trials)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(pruned)} trials were pruned; {study.best_params} scores {study.best_value:.4f}")


if __name__ == "__main__":
    main()
