#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/build.sh"

ternd=$root/build/ternd
default_models=(HuggingFaceTB/SmolLM2-{1.7B,360M,135M}-Instruct:Q8_0)

usage() {
  cat <<EOF
Usage: deploy/quickstart.sh [--build-only] [flags of 'ternd serve']

Installs missing packages (on Debian 12 or Ubuntu 24.04), builds build/ternd, and serves a model:
${default_models[0]}, unless -m, -hf or the settings name another.
Where there is an NVIDIA GPU it builds for that, and where there is one of Intel or AMD it adds
Vulkan, unless given --device cpu.
EOF
}

# Sets `model` to the largest default model that can be fetched and fits in memory.
choose_default_model() {
  local cache_dir=$1 report
  for model in "${default_models[@]}"; do
    say "fetching $model"
    if ! "$ternd" pull "$model" ${cache_dir:+--cache-dir "$cache_dir"} >/dev/null; then
      say "$model cannot be fetched"
    elif report=$("$ternd" check-config "${flags[@]}" -hf "$model" 2>&1); then
      [[ $report == *"cannot start until"* ]] || return 0
      say "$model does not fit in the memory that is free"
    elif [[ $report == *"does not fit"* ]]; then
      say "$model: ${report##*ternd: }"
    else
      die "${report##*ternd: }"
    fi
  done
  die "no default model can be used; name a GGUF file with -m, or a repository with -hf"
}

# Sets `cuda_flags` for the GPUs present, if there are any.
choose_cuda() {
  local targets
  mapfile -t targets < <(gpu_targets)
  if ((${#targets[@]} == 0)); then
    [[ -e /dev/nvidiactl || -e /proc/driver/nvidia ]] || return 0
    die "this machine has NVIDIA's driver, but nvidia-smi shows no GPU; mend that, or pass --device cpu"
  fi
  while ((${#targets[@]} > 0 && ${targets[0]:-0} < 75)); do targets=("${targets[@]:1}"); done
  ((${#targets[@]} > 0)) || die "this GPU is older than the RTX 20 series (sm_75); pass --device cpu"
  use_cuda "${targets[@]}" || die "no nvcc here can build for this GPU (${targets[*]/#/sm_}) and its driver.
  1. Add NVIDIA's repository: https://developer.nvidia.com/cuda-downloads, installer type 'deb (network)'.
  2. sudo apt-get install cuda-toolkit-12-8, or a later one up to the CUDA Version that nvidia-smi shows.
  3. Run this again. If nvcc is not on the PATH or under /usr/local, name it in \$CUDACXX.
Or pass --device cpu."
}

has_intel_or_amd_gpu() {
  local card
  for card in "${PCI_DEVICES:-/sys/bus/pci/devices}"/*; do
    if grep -qsxE '0x(8086|1002)' "$card/vendor" && grep -qs '^0x03' "$card/class"; then return 0; fi
  done
  return 1
}

build_only=false
device=${TERND_ENGINE_DEVICE:-auto}
flags=()
for argument; do
  [[ ${previous:-} != --device && ${previous:-} != -dev ]] || device=$argument
  previous=$argument
  [[ $argument != --device=* ]] || device=${argument#*=}
  case $argument in
    -h | --help) usage && exit ;;
    --build-only) build_only=true ;;
    *) flags+=("$argument") ;;
  esac
done

device=${device,,}
[[ $device == cpu || $device == vulkan* ]] || choose_cuda
if [[ $device == vulkan* ]] || { [[ $device == auto ]] && has_intel_or_amd_gpu; }; then
  install_packages "${vulkan_build_packages[@]}" "${vulkan_driver_packages[@]}"
else
  install_packages
fi
build release ternd "${cuda_flags[@]}"
if $build_only; then
  say "built $ternd"
  exit
fi

# This also stops at a mistyped flag before anything is downloaded.
settings=$("$ternd" check-config "${flags[@]}" --log-level error)
if ! grep -Eq '^(model\.path|models|models_dir): ' <<<"$settings"; then
  choose_default_model "$(sed -n 's/^model\.cache_dir: \(.*\)  # .*/\1/p' <<<"$settings")"
  flags+=(-hf "$model")
fi
exec "$ternd" serve "${flags[@]}"
