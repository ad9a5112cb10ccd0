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

build_only=false
flags=()
for argument; do
  case $argument in
    -h | --help) usage && exit ;;
    --build-only) build_only=true ;;
    *) flags+=("$argument") ;;
  esac
done

# shellcheck disable=SC2119
install_packages
build release ternd
if $build_only; then
  say "built $ternd"
  exit
fi

if [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/nvidia-smi ]]; then
  say "this machine has an NVIDIA GPU, but ternd has no CUDA back end; serving on the CPU"
  flags=(--device cpu "${flags[@]}")
fi

# This also stops at a mistyped flag before anything is downloaded.
settings=$("$ternd" check-config "${flags[@]}" --log-level error)
if ! grep -q '^model\.path: ' <<<"$settings"; then
  choose_default_model "$(sed -n 's/^model\.cache_dir: \(.*\)  # .*/\1/p' <<<"$settings")"
  flags+=(-hf "$model")
fi
exec "$ternd" serve "${flags[@]}"
