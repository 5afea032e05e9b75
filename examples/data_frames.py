"""From two pandas frames to a frame of predictions. It needs: pip install pandas pyarrow"""

import argparse

import graphmill
import numpy as np
import pandas as pd

PLANS = ["free", "team", "firm"]


def users_and_follows(count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those who leave are a little younger, and mostly follow each other."""
    random = np.random.default_rng(0)
    leaves = np.arange(count) % 2
    names = np.array([f"user-{number}" for number in range(count)])
    users = pd.DataFrame(
        {
            "name": names,
            "age": random.normal(45 - 8 * leaves, 10),
            "plan": pd.Categorical(random.choice(PLANS, count)),
            "churned": np.where(leaves, "yes", "no"),
        }
    )
    followers = random.integers(count, size=8 * count)
    is_alike = random.random(len(followers)) < 0.9
    steps = 2 * random.integers(count // 2, size=len(followers)) + ~is_alike
    follows = pd.DataFrame({"src": names[followers], "dst": names[(followers + steps) % count]})
    return users.set_index("name"), follows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    users, follows = users_and_follows(parser.parse_args().users)

    dataset = graphmill.Dataset.from_tables(users, follows, label="churned")
    print(dataset.feature_names())
    run = graphmill.train(dataset, epochs=10, batch_size=256)
    print(run.predict(probabilities=True, frame="pandas").head())
    print(f"test {run.scores['metric']} {run.scores['test']:.4f}")


if __name__ == "__main__":
    main()
