#!/usr/bin/env bash
# Runs the tests of a build for Windows under Wine. `tests/run.sh windows` makes the build first.
# Usage: tests/windows/run.sh BUILD_FOLDER
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

built=$(readlink -f "$1")
wine=$root/tests/windows/wine.sh
pytest=("$wine" "$root/build/venv/bin/pytest")
cd "$root"
export TERND_BUILD_DIR=$built
export -f run_shards job_count memory_limits

# The tests of Linux's own behaviour, one on each line.
mapfile -t linux_only < <(sed 's/ *#.*//; /^$/d' tests/windows/linux_only_cases.txt)
filter=$(IFS=: && echo "-${linux_only[*]}")
for program in kernels engine simulation parity server vulkan; do
  say "${program}_tests under Wine"
  "$wine" bash -c 'run_shards "$@"' - "$built/tests/${program}_tests" --gtest_filter="$filter"
done

"${pytest[@]}" -m "not full" --numprocesses "$(job_count)" --dist loadfile

WINDOWS_PACKAGE=$(deploy/windows/bundle.sh "$built" "$built/packages") "${pytest[@]}" tests/e2e/test_windows.py
