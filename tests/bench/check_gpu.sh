#!/usr/bin/env bash
# Checks every kernel on the GPU, tunes it, and measures it on the real models' shapes, in under
# eight minutes (with Vulkan, twenty). With SYCL it takes twenty-six, and also measures Vulkan.
# It needs no model, and writes all that it prints to one report.
# Usage: check_gpu.sh [TERND] [FLAG...], such as build/cuda/ternd --device cuda:1, --device vulkan or --device sycl
# $REPORT names the report, and $TOTAL_SECONDS gives a slow card more time. $VULKAN_DEVICE is the card
# that SYCL is compared with, if that is not vulkan:0.
set -uo pipefail

ternd=$(dirname "$(readlink -f "$0")")/ternd # as in the portable tarball
[[ -x $ternd || ${*,,} != *sycl* ]] || ternd=build/sycl/ternd
[[ -x $ternd || ${*,,} == *sycl* ]] || ternd=build/ternd
if [[ ${1:--} != -* ]]; then
  ternd=$1
  shift
fi
flags=("$@")
[[ " $* " =~ \ (--device|-dev)[\ =] ]] || flags=(--device cuda "$@")
report=${REPORT:-ternd-gpu-report.txt}
[[ ${flags[*],,} =~ (--device|-dev)[\ =](vulkan|sycl) ]] && driver=${BASH_REMATCH[2]} || driver=cuda
[[ $driver == cuda ]] && total_seconds=465 || total_seconds=1200
total_seconds=${TOTAL_SECONDS:-$total_seconds}
PATH=$PATH:/usr/lib/wsl/lib

# part PERCENT NAME COMMAND...
# Each part has its share of the time, and whatever the earlier ones have left.
part() {
  local name=$2 started=$SECONDS limit outcome
  percent=$((percent + $1))
  limit=$((total_seconds * percent / 100 - started))
  ((limit > 0)) || limit=1
  printf '\n==> %s\n$ %s\n' "$name" "${*:3}"
  timeout --foreground --kill-after 3 "$limit" "${@:3}" </dev/null
  case $? in
    0) outcome=passed ;;
    124) outcome="timed out" ;;
    *) outcome="failed ($?)" ;;
  esac
  [[ $outcome == passed ]] || status=1
  summary+=("$(printf '%-14s%4d s  %s' "$outcome" $((SECONDS - started)) "$name")")
}

# measure PERCENT NAME SHAPE FLAG...
measure() { part "$1" "$2" "$ternd" bench --synthetic "$3" -ngl all -n 128 "${@:4}" "${flags[@]}"; }

check_cuda() {
  local qwen=qwen36-35b-a3b:q4_k_m
  part 2 "The driver" nvidia-smi --format=csv --query-gpu=name,driver_version,compute_cap,memory.total,memory.used,power.limit,clocks.max.sm,clocks.max.memory
  part 1 "The build" "$ternd" --version
  part 19 "The selftest" "$ternd" selftest "${flags[@]}"

  part 10 "Bonsai 2: tuning" "$ternd" tune --synthetic "$bonsai" --seconds 20 "${flags[@]}"
  measure 10 "Bonsai 2: speed" "$bonsai" -p 2048 -np 16
  measure 6 "Bonsai 2: profile" "$bonsai" -p 512 -np 1 --profile
  measure 6 "Bonsai 2: speed at depth, f16" "$bonsai" "${deep[@]}" --kv-cache-type f16
  measure 6 "Bonsai 2: speed at depth, turbo3" "$bonsai" "${deep[@]}" "${turbo[@]}"

  part 12 "Qwen3.6: tuning" "$ternd" tune --synthetic "$qwen" --seconds 20 "${flags[@]}"
  measure 12 "Qwen3.6: speed" "$qwen" -p 2048 -np 16 "${turbo[@]}"
  measure 8 "Qwen3.6: profile" "$qwen" -p 512 -np 1 "${turbo[@]}" --profile
  measure 8 "Qwen3.6: speed at depth, turbo3" "$qwen" "${deep[@]}" "${turbo[@]}"
}

# Both models fit in 12 GB. A first run also compiles every kernel.
check_vulkan_or_sycl() {
  part 1 "The devices" "$ternd" devices
  part 1 "The build" "$ternd" --version
  part 50 "The selftest" "$ternd" selftest "${flags[@]}"

  part 8 "Llama 2: tuning" "$ternd" tune --synthetic "$llama" --seconds 40 "${flags[@]}"
  measure 8 "Llama 2: speed" "$llama" -p 512 -np 4
  measure 6 "Llama 2: profile" "$llama" -p 512 -np 1 --profile

  part 8 "Bonsai 2: tuning" "$ternd" tune --synthetic "$bonsai" --seconds 40 "${flags[@]}"
  measure 10 "Bonsai 2: speed and profile" "$bonsai" -p 512 -np 4 "${turbo[@]}" --profile
  measure 8 "Bonsai 2: speed at depth, turbo3" "$bonsai" "${deep[@]}" "${turbo[@]}"
}

# These parts come on top of the total time. The last --device is the one that counts.
compare_with_vulkan() {
  local flags=("${flags[@]}" --device "${VULKAN_DEVICE:-vulkan}")
  part 8 "Llama 2 on Vulkan: tuning" "$ternd" tune --synthetic "$llama" --seconds 40 "${flags[@]}"
  measure 7 "Llama 2 on Vulkan: speed" "$llama" -p 512 -np 4
  part 8 "Bonsai 2 on Vulkan: tuning" "$ternd" tune --synthetic "$bonsai" --seconds 40 "${flags[@]}"
  measure 7 "Bonsai 2 on Vulkan: speed" "$bonsai" -p 512 -np 4 "${turbo[@]}"
}

check_everything() {
  local bonsai=bonsai2-27b:pq2_0 turbo=(--kv-cache-type turbo3) deep=(-p 0 -np 1 -d 32768)
  local llama=llama2-7b:q4_k_m percent=0 status=0 summary=()
  date -u
  uname -srm
  grep -m 1 'model name' /proc/cpuinfo
  grep MemTotal /proc/meminfo
  if [[ $driver == cuda ]]; then
    check_cuda
  else
    check_vulkan_or_sycl
  fi
  [[ $driver != sycl ]] || compare_with_vulkan

  printf '\n==> Summary\n'
  printf '%s\n' "${summary[@]}"
  return "$status"
}

: >"$report" || exit
check_everything 2>&1 | tee "$report"
status=$?
echo "The report is in $report"
exit "$status"
