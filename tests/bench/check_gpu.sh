#!/usr/bin/env bash
# Checks every kernel on the GPU, and then measures it on the real models' shapes. It needs no model.
# Usage: tests/bench/check_gpu.sh [TERND [FLAG...]], such as build/cuda/ternd --device cuda:1
set -euo pipefail

ternd=${1:-build/ternd}
flags=(--device cuda "${@:2}")

# A shape that does not fit the card says so, and the others are still measured.
status=0
measure() {
  echo
  "$ternd" bench -ngl all -n 128 "$@" "${flags[@]}" || status=1
}

"$ternd" --version
"$ternd" selftest "${flags[@]}"
measure --synthetic bonsai2-27b:pq2_0 -p 2048 -np 16
for cache in f16 turbo3; do
  measure --synthetic bonsai2-27b:pq2_0 -p 0 -np 1 -d 32768 --kv-cache-type "$cache"
done
measure --synthetic qwen36-35b-a3b:q4_k_m -p 2048 -np 16 --kv-cache-type turbo3
measure --synthetic qwen36-35b-a3b:q4_k_m -p 0 -np 1 -d 32768 --kv-cache-type turbo3
exit "$status"
