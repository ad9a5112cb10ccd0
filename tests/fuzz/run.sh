#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  cat >&2 <<USAGE
Usage: tests/fuzz/run.sh SECONDS [TARGET...]

Fuzzes each target for that long. Its corpus, its log and any input that fails stay in build/fuzz.
USAGE
  exit 2
fi
seconds=$1
shift
(($# > 0)) || set -- gguf jinja tokenizer schema tool_calls request regex gbnf lark picture

install_packages clang-14 libclang-rt-14-dev libbenchmark-dev libgmock-dev libgtest-dev
build fuzz ternd_fuzz
cd "$root/build/fuzz"
for target; do
  mkdir -p "corpus/$target"
  if ! tests/fuzz/ternd_fuzz "--target=$target" "corpus/$target" "-max_total_time=$seconds" \
    -timeout=60 "-artifact_prefix=$target-" >"$target.log" 2>&1; then
    tail -n 60 "$target.log" >&2
    die "$target failed; to repeat it: build/fuzz/tests/fuzz/ternd_fuzz --target=$target FILE"
  fi
  say "fuzzed $target: $(grep '^Done' "$target.log")"
done
