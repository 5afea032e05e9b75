"""Write a run's curves for TensorBoard as it trains. It needs: pip install torch tensorboard"""

import argparse
from typing import Any

import graphmill
from torch.utils.tensorboard import SummaryWriter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo")
    parser.add_argument("--logs", default="logs")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    with SummaryWriter(args.logs) as writer:

        def log_step(entry: dict[str, Any]) -> None:
            writer.add_scalar("loss", entry["loss"], entry["step"])

        def log_epoch(entry: dict[str, Any]) -> None:
            # There is no score after an epoch that was not validated.
            if entry["valid"] is not None:
                writer.add_scalar("valid", entry["valid"], entry["epoch"])

        graphmill.train(args.data, epochs=args.epochs, on_step=log_step, on_epoch=log_epoch)
    print(f"see the curves with: tensorboard --logdir {args.logs}")


if __name__ == "__main__":
    main()
