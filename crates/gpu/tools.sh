# shellcheck shell=bash
# Sourced by test.sh, on Linux. It installs, under target/gpu-tools, what tests the GPU code without
# a GPU: lavapipe, Mesa's software Vulkan driver, and NVRTC, which compiles the kernels' CUDA form.
# For a real GPU, set VK_ICD_FILENAMES to its driver's manifest, or GRAPHMILL_TEST_CUDA=1.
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
    micromamba create --yes --quiet --prefix "$tools/lavapipe" -c conda-forge 'mesa-lavapipe>=26'
  fi
fi
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$tools}"

# NVIDIA's wheels each hold a part of what a toolkit has in one folder.
if [ ! -d "$tools/cuda" ]; then
  rm -rf "$tools/wheels" "$tools/merged"
  pip install --quiet --no-compile --target "$tools/wheels" nvidia-cuda-{nvrtc,runtime,cccl,nvcc}-cu12==12.8.\*
  mkdir "$tools/merged"
  for part in "$tools"/wheels/nvidia/cuda_*/{include,lib}; do
    cp -rlf "$part" "$tools/merged"
  done
  mv "$tools/merged" "$tools/cuda"
fi
export CUDA_PATH="$tools/cuda" LD_LIBRARY_PATH="$tools/cuda/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export GRAPHMILL_TEST_GPU="$tools"
