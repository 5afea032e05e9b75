import os
import subprocess
import sys

import graphmill
import pytest

SMALL = {"num_neighbors": [2], "batch_size": 32, "max_steps": 2, "eval_every": 0}


@pytest.mark.skipif("GRAPHMILL_TEST_GPU" not in os.environ, reason="test.sh found no GPU tools")
def test_the_package_trains_on_a_gpu_as_on_the_cpu():
    settings = SMALL | {"no_test": True, "progress": False}
    on_cpu = graphmill.train("demo", **settings)
    on_gpu = graphmill.train("demo", device="vulkan", gpu_cache_size="64KiB", **settings)
    assert on_gpu.history[0]["loss"] == pytest.approx(on_cpu.history[0]["loss"], abs=1e-3)
    assert "gpu_feature_hit_rate" in on_gpu.history[0]


def test_a_gpus_settings_are_refused_where_none_is_used():
    with pytest.raises(ValueError, match="needs a GPU"):
        graphmill.train("demo", precision="tf32", progress=False)
    with pytest.raises(ValueError, match="cuda"):
        graphmill.train("demo", device="tpu", progress=False)
    with pytest.raises(ValueError, match="features_on"):
        graphmill.Loader("demo", [2], features_on="gpu")


@pytest.mark.skipif("GRAPHMILL_TEST_GPU" not in os.environ, reason="test.sh found no GPU tools")
def test_nvidias_wheels_are_found_without_a_toolkit():
    plain = {k: v for k, v in os.environ.items() if k not in ("CUDA_PATH", "LD_LIBRARY_PATH")}
    done = subprocess.run(
        [sys.executable, "-m", "graphmill", "doctor"],
        env=plain | {"PYTHONPATH": os.environ["GRAPHMILL_TEST_GPU"] + "/wheels"},
        capture_output=True,
        text=True,
    )
    assert "nvrtc    found" in done.stdout, done
