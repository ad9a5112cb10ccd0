#!/usr/bin/env bash
# Runs the kernels' tests on the instruction sets that an AVX2 processor lacks: the VNNI sets through
# SIMDe, and NEON under qemu. This checks results, and says nothing of speed.
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

# These take minutes under emulation. BitsDoNotDependOnTheTile stands in for the first, and the
# others run no vector code of their own.
filter='-*AttentionTest.BitsDependOn*:DeepAttention.*:*AttentionTest.Reference*:*.ErrorIsThat*:*.AQuerysOwn*:*Sampler*'

# test_set NAME COMMAND...
test_set() {
  say "testing the $1 kernels"
  TERND_CPU_KERNELS=$1 run_shards "${@:2}" --gtest_filter="$filter"
}

if ! grep -qw avx2 /proc/cpuinfo; then
  say "the other instruction sets are emulated only on a processor with AVX2"
  exit
fi

cd "$root"
install_packages g++-aarch64-linux-gnu googletest libbenchmark-dev libgmock-dev libgtest-dev \
  libsimde-dev qemu-user

build release simde_tests -DTERND_BUILD_TESTS=ON -DTERND_VNNI_KERNELS=ON
test_set AVX-VNNI build/tests/instruction_sets/simde_tests
test_set AVX512-VNNI build/tests/instruction_sets/simde_tests

say "building the kernels for aarch64"
cmake -S tests/instruction_sets/aarch64 -B build/aarch64 -G Ninja -DTERND_WERROR=ON >/dev/null
cmake --build build/aarch64 --parallel "$(job_count)"
ctest --test-dir build/aarch64 --output-on-failure --no-tests=error
test_set NEON qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 build/aarch64/kernels_tests
