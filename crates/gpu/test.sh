#!/usr/bin/env bash
# Runs the GPU tests on a Linux machine that needs no GPU: kernels run on lavapipe, Mesa's software
# Vulkan driver, and NVRTC compiles their CUDA form. Both go under target/gpu-tools. Needs cargo,
# Python and micromamba.
#
# Arguments replace `-p graphmill-gpu` after `cargo test`. For a real GPU, set VK_ICD_FILENAMES to
# its driver's manifest, or GRAPHMILL_TEST_CUDA=1.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/gpu-tools")
mkdir -p "$tools"

if ! grep -q 'libvulkan\.so\.1' <(PATH=$PATH:/sbin ldconfig -p); then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -q
  $as_root apt-get install -y -q --no-install-recommends libvulkan1
fi

# Not Debian 12's lavapipe, which ends loops after 65,535 turns without a word.
if [ -z "${VK_ICD_FILENAMES:-}" ]; then
  export VK_ICD_FILENAMES="$tools/lavapipe/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
  if [ ! -e "$VK_ICD_FILENAMES" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "lavapipe is installed with micromamba, which is not on the PATH" >&2
      exit 1
    fi
    micromamba create --yes --quiet --prefix "$tools/lavapipe" -c conda-forge 'mesa-lavapipe>=26'
  fi
fi
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$tools}"

# NVIDIA's wheels each hold a part of what a toolkit has in one folder.
if [ ! -d "$tools/cuda" ]; then
  rm -rf "$tools/wheels"
  "${PYTHON:-python3}" -m venv "$tools/wheels"
  "$tools/wheels/bin/pip" install --quiet nvidia-cuda-{nvrtc,runtime,cccl,nvcc}-cu12==12.8.\*
  mkdir "$tools/wheels/merged"
  for part in "$tools"/wheels/lib/python*/site-packages/nvidia/cuda_*/{include,lib}; do
    cp -rlf "$part" "$tools/wheels/merged"
  done
  mv "$tools/wheels/merged" "$tools/cuda"
  rm -rf "$tools/wheels"
fi
export CUDA_PATH="$tools/cuda" LD_LIBRARY_PATH="$tools/cuda/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

[ $# -gt 0 ] || set -- -p graphmill-gpu
exec cargo test --locked "$@"
