#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../deploy/build.sh"
# shellcheck source=deploy/windows/tools.sh
source "$root/deploy/windows/tools.sh"

venv=$root/build/venv
skipped=()

usage() {
  cat <<EOF
Usage: tests/run.sh [--full | STAGE...]

Installs what the tests need, and runs stages: by default the first two, and with --full all.
  release           builds, with CUDA if there is nvcc, and runs the C++ and end-to-end tests
  lint              the linters, after release
  fuzz              each parser, for a few seconds
  slow              real models and other programs' clients
  systemd           the package and the unit, in a virtual machine
  instruction-sets  the CPU kernels that this processor cannot run
  emulator          every CUDA check: in three orders, with each tuning, under the checker, as sm_75
  gpu-targets       compiles for every supported GPU, and checks the machine code; with nvcc 12 too
  vulkan            every check and tiny model on lavapipe, with three subgroup sizes and validation
  vulkan-compilers  Mesa's Intel and AMD compilers build every pipeline, and the hot ones do not spill
  containers        builds and runs the images, the Compose files and the Kubernetes manifests; needs root
  sycl              every check, tiny models and a real one through SYCL, on Intel's runtime for CPUs
  windows           cross-compiles, and runs the tests, the zip and the service under Wine
  alone             compiles each source file by itself, with no linking
  newest-boost      compiles, with no linking, against the newest Boost
  asan, tsan        the tests of release under the sanitizers, less repetitions
EOF
}

# install_python_packages FOLDER REQUIREMENTS
install_python_packages() {
  local folder=$1 requirements=$2
  cmp -s "$requirements" "$folder/requirements.txt" && return
  say "installing Python packages into ${folder#"$root/"}"
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$folder/requirements.txt"
}

# aider pins its own versions of the other tests' packages.
provide_aider() {
  [[ -z ${AIDER:-} ]] || return 0
  install_python_packages "$root/build/aider" tests/requirements-aider.txt
  export AIDER=$root/build/aider/bin/aider
}

# skip TEXT: says so now, and again at the end.
skip() {
  say "skipped: $1"
  skipped+=("$1")
}

provide_llama_cpp() {
  [[ -z ${LLAMA_CPP_BIN:-} ]] || return 0
  if provide_conda llama.cpp llama.cpp; then
    export LLAMA_CPP_BIN=$root/build/llama.cpp/bin
  else
    skip "the comparisons with llama.cpp, which is not installed"
  fi
}

# Codex, Claude Code and LlamaIndex are too large for build/venv.
provide_clients() {
  if [[ -z ${CLIENTS:-} ]]; then
    install_python_packages "$root/build/clients" tests/requirements-clients.txt
    export CLIENTS=$root/build/clients
  fi
  [[ -z ${CRUSH:-} ]] || return 0
  if provide_conda crush crush=0.46.1; then
    export CRUSH=$root/build/crush
  else
    skip "the test of Crush, which is not installed"
  fi
}

# unpack_packages FOLDER PACKAGE...
# For servers, which installing would start. Each package brings the program of its name (or a
# folder of them), and the libraries that the system lacks. Package lists of its own need no root.
unpack_packages() (
  local folder=$root/build/$1 package archive
  shift
  has_program() { [[ -x $folder/usr/bin/$1 || -x $folder/usr/sbin/$1 || -d $folder/usr/lib/$1 ]]; }
  ! has_program "${*: -1}" && command -v apt-get >/dev/null || return 0
  say "unpacking $1 into ${folder#"$root/"}"
  mkdir -p "$folder"/apt/{lists,archives}/partial && cd "$folder/apt"
  local apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD"
    -o Dir::Cache::Archives="$PWD/archives" -o Debug::NoLocking=true)
  "${apt[@]}" update || true
  for package; do
    ! has_program "$package" || continue
    if "${apt[@]}" install --download-only --reinstall --no-install-recommends "$package"; then
      for archive in archives/*.deb; do dpkg-deb --extract "$archive" "$folder"; done
    else
      say "$package could not be fetched, so the tests that need it will skip"
    fi
  done
  rm -r "$folder/apt"
)

# build_tests PRESET TARGET
build_tests() {
  local flags=(-DTERND_BUILD_TESTS=ON -DTERND_WERROR=ON)
  [[ $1 != release ]] || flags+=("${cuda_flags[@]}")
  build "$@" "${flags[@]}"
}

# run_ctest FOLDER [FLAG...]
run_ctest() {
  ctest --parallel "$(job_count)" --output-on-failure --no-tests=error --timeout 900 --progress \
    --test-dir "$@"
}

# run_pytest FOLDER [FLAG...]
run_pytest() {
  TERND_BUILD_DIR=$root/$1 "$venv/bin/pytest" -m "not full" --numprocesses "$(job_count)" \
    --dist loadfile "${@:2}"
}

# A real model is too slow under a sanitizer, and the tiny ones run the same code.
run_sanitized_pytest() { run_pytest "$1" --ignore tests/e2e/test_real_model.py; }

any_of() {
  local IFS='|'
  echo "$*"
}

stage_release() {
  build_tests release all
  run_ctest build
  run_pytest build
}

stage_lint() { PATH=$venv/bin:$PATH python3 tests/lint.py --jobs "$(job_count)"; }

stage_fuzz() { tests/fuzz/run.sh 5; }

# It is the version that the Kubernetes manifests name.
check_newer_haproxy() {
  if ! grep -qsx 'ID=debian' /etc/os-release; then
    skip "the tests on Debian 13's HAProxy, which is fetched only on Debian"
    return
  fi
  tests/tools/unpack_haproxy.sh build/haproxy-newer
  HAPROXY=$root/build/haproxy-newer/haproxy TERND_BUILD_DIR=$root/build "$venv/bin/pytest" \
    tests/e2e/test_{replicas,placement,held_by_a_replica,pod_names}.py
}

stage_slow() {
  build_tests release all
  install_packages iproute2 qemu-user
  ((${#browser[@]} == 0)) || install_packages firefox-esr webkit2gtk-driver xauth xvfb
  provide_llama_cpp
  provide_aider
  provide_clients
  provide_lavapipe || true
  # One at a time, since each takes every core.
  TERND_BUILD_DIR=$root/build "$venv/bin/pytest" -m full --ignore tests/e2e/test_systemd.py
  check_newer_haproxy
}

stage_systemd() {
  if ! grep -qs 'CODENAME=bookworm' /etc/os-release || [[ $(uname -m) != x86_64 ]]; then
    skip "the virtual machine, whose packages must be built on Debian 12 for x86-64"
  elif [[ $(git rev-parse --is-shallow-repository 2>/dev/null) != false ]]; then
    skip "the virtual machine, whose upgrade needs the first release from the git history"
  else
    install_packages e2fsprogs fakeroot mmdebstrap qemu-system-x86 uidmap
    build_tests release all
    tests/systemd/prepare.sh build
    SYSTEMD_MACHINE=$root/build/systemd TERND_BUILD_DIR=$root/build "$venv/bin/pytest" -v \
      tests/e2e/test_systemd.py
  fi
}

stage_instruction-sets() { tests/instruction_sets/run.sh; }

stage_emulator() {
  build_tests release cuda_tests
  TERND_CHECKS=orders run_shards build/tests/cuda_tests
  TERND_CHECKS=cards run_shards build/tests/cuda_tests --gtest_filter='TunerCandidates.*'
  for variant in checked sm75; do
    build_tests release "cuda_${variant}_tests"
    TERND_CHECKS=thorough run_shards "build/tests/emulator/cuda_${variant}_tests"
  done
}

# check_older_nvcc VERSION TARGETS
check_older_nvcc() {
  local folder=build/cuda-$1
  if ! provide_conda "nvcc-$1" "cuda-version=$1" cuda-nvcc-impl cuda-cudart-static; then
    skip "the machine code of nvcc $1, which is not installed"
    return
  fi
  say "building the kernels with nvcc $1"
  cmake --preset cuda -B "$folder" --log-level=WARNING -DTERND_WERROR=ON -DTERND_CUDA_TARGETS="$2" \
    -DCMAKE_CUDA_COMPILER="$root/build/nvcc-$1/bin/nvcc" >/dev/null
  cmake --build "$folder" --target ternd_cuda --parallel "$(job_count)"
  run_pytest "$folder" tests/e2e/test_machine_code.py
}

stage_gpu-targets() {
  local nvcc
  if nvcc=$(find_nvcc); then
    build cuda ternd_cuda -DCMAKE_CUDA_COMPILER="$nvcc" -DTERND_WERROR=ON
    run_pytest build/cuda tests/e2e/test_machine_code.py
  else
    skip "the machine code for every GPU, since this system has no nvcc"
  fi
  check_older_nvcc 12.4 "86;90"
  check_older_nvcc 12.8 "86;120"
}

# Debian 12's own lavapipe ends a shader's loops early, and has no cooperative matrices.
provide_lavapipe() {
  if ! provide_conda lavapipe mesa-lavapipe=26.2.3 libvulkan-loader=1.4.341 vulkan-validation-layers=1.4.341; then
    skip "the tests on a recent lavapipe, which is not installed"
    return 1
  fi
  export LAVAPIPE=$root/build/lavapipe
}

# run_on_lavapipe SUBGROUP_SIZE DEPTH [FLAG...]
run_on_lavapipe() {
  local log=build/lavapipe/log
  say "Vulkan with subgroups of $1"
  VK_DRIVER_FILES=$LAVAPIPE/share/vulkan/icd.d/lvp_icd.x86_64.json LD_LIBRARY_PATH=$LAVAPIPE/lib \
    VK_LAYER_PATH=$LAVAPIPE/share/vulkan/explicit_layer.d VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation \
    VK_LOADER_DEBUG=layer LP_NATIVE_VECTOR_WIDTH=$((32 * $1)) TERND_CHECKS=$2 \
    build/tests/vulkan_tests --gtest_brief=1 "${@:3}" 2>&1 | tee "$log" | grep -v 'LAYER\|Vulkan Loader'
  grep -q 'Insert instance layer .VK_LAYER_KHRONOS_validation' "$log" || die "the validation layer was not loaded"
  ! grep -q 'Validation \(Error\|Warning\)' "$log" || die "the validation layer was not silent; see $log"
}

stage_vulkan() {
  build_tests release vulkan_tests
  provide_lavapipe || return 0
  run_on_lavapipe 4 thorough --gtest_filter='-VulkanWholeKernels.*'
  run_on_lavapipe 8 thorough
  run_on_lavapipe 16 hardware --gtest_filter='-VulkanWholeKernels.*'
}

stage_vulkan-compilers() {
  if ! grep -qs 'CODENAME=bookworm' /etc/os-release; then
    skip "Mesa's compilers, whose stand-ins for absent cards are set up only for Debian 12"
    return
  fi
  install_packages libdrm-dev
  build_tests release vulkan_pipelines
  tests/tools/build_intel_shim.sh build/intel-shim
  python3 tests/tools/vulkan_compilers.py build/tests/vulkan_pipelines build/intel-shim/shim.so --jobs "$(job_count)"
}

stage_containers() {
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    skip "the containers, which need root and apt"
    return
  fi
  install_packages aardvark-dns debian-archive-keyring iproute2 iptables mmdebstrap netavark podman runc
  if ! tests/containers/run.sh try; then
    skip "the containers, since none could be started here; the cause is above"
    return
  fi
  provide_conda compose docker-compose=5.5.1 || skip "the tests of Compose, which is not installed"
  provide_conda kubernetes kubernetes-{client,server}=1.34.3 etcd=3.4.16 ||
    skip "the tests of Kubernetes, which is not installed"
  build_tests release write_tiny_model
  tests/containers/run.sh images
  TERND_BUILD_DIR=$root/build tests/containers/run.sh test
}

stage_sycl() {
  if [[ $(uname -m) != x86_64 ]] || ! provide_conda dpcpp dpcpp_linux-64=2025.3.2; then
    skip "SYCL, whose compiler is not installed"
    return
  fi
  local target
  for target in ternd sycl_tests write_tiny_model; do build_tests sycl "$target"; done
  TERND_BUILD_DIR=build/sycl python3 tests/lint_ports.py sycl build/dpcpp/bin/compiler/clang-tidy \
    --jobs "$(job_count)"
  local -x SYCL_CACHE_DIR=$root/build/sycl/compiled-kernels
  build/sycl/tests/sycl_tests --gtest_brief=1
  TERND_BUILD_DIR=$root/build/sycl "$venv/bin/pytest" -m full -k sycl
  if ! grep -qs 'CODENAME=bookworm' /etc/os-release; then
    skip "Intel's compiler for GPUs, which is set up only for Debian 12"
    return
  fi
  [[ -x build/ocloc/usr/bin/ocloc ]] || unpack_packages ocloc intel-opencl-icd
  python3 tests/tools/sycl_compiler.py build/sycl/ternd build/dpcpp build/ocloc --jobs "$(job_count)"
}

stage_windows() {
  local obstacle model
  obstacle=$(windows_obstacle)
  install_packages iproute2
  unshare --map-root-user --net true || obstacle="Wine runs only in a network namespace"
  if [[ -n $obstacle ]]; then
    skip "the build for Windows, since $obstacle"
    return
  fi
  install_packages wine64 xvfb
  provide_windows_tools
  provide_lavapipe || true
  # Wine reaches no hub, so the Linux build fetches the model.
  build_tests release ternd
  local -x TERND_TEST_MODELS=${TERND_TEST_MODELS:-$windows_tools/models}
  if model=$(build/ternd pull HuggingFaceTB/SmolLM2-135M-Instruct --cache-dir "$TERND_TEST_MODELS"); then
    local -x REAL_MODEL=$model
  else
    skip "a real model under Wine, since it could not be downloaded"
  fi
  build windows all -DTERND_BUILD_TESTS=ON
  provide_conda clang-tidy clang-tools=21.1 clang-21
  TERND_BUILD_DIR=build/windows python3 tests/lint_ports.py windows build/clang-tidy/bin/clang-tidy \
    --jobs "$(job_count)"
  tests/windows/run.sh build/windows
}

stage_alone() {
  cmake --preset debug -B build/alone --log-level=WARNING -DTERND_WERROR=ON \
    -DTERND_FOLDER_UNITS=OFF -DTERND_VNNI_KERNELS=ON >/dev/null
  cmake --build build/alone --target ternd_commit ternd_shaders
  python3 tests/tools/check_syntax.py build/alone --jobs "$(job_count)"
}

stage_newest-boost() {
  # Afresh, or it would stay at whichever version was the newest at first.
  rm -rf "$root/build/boost"
  if ! provide_conda boost libboost-headers; then
    skip "compiling against the newest Boost, which is not installed"
    return
  fi
  build_tests release ternd_commit
  python3 tests/tools/check_syntax.py build --boost build/boost/include --jobs "$(job_count)"
}

stage_asan() {
  build_tests asan all
  # These repeat the llama cases' paths through the cache, or a short case at length.
  run_ctest build/asan -E "$(any_of '^Models/EqualityTest.*/qwen[23]_(f16|q8_0)$' \
    'LogprobsAgree/.*_long$' '^EmulatedKernels' Launches.Bonsai2)"
  TERND_CHECKS=thorough run_shards build/asan/tests/cuda_tests --gtest_filter='EmulatedKernels.*'
  run_sanitized_pytest build/asan
}

# Within each of these suites the cases differ in their arithmetic and not in their threads. Those
# that are kept have every architecture and kind of cache among them.
stage_tsan() {
  local suites kept
  suites=$(any_of LlamaCppParity LlamaCppFixture MtpParity FaultyKeysTest ^Models/EqualityTest \
    ^Drafters/DraftEqualityTest RandomLoadTest StepTimeTest ^EmulatedKernels ^BatchedModel \
    ^TunerCandidates Launches.Bonsai2)
  kept=$(any_of 'LogprobsAgree/(llama|qwen2|qwen3)_Q8_0_plain$' \
    'LogprobsAgree/(qwen3moe|qwen35|qwen35moe)_mixed_plain$' \
    'OnAnyNumberOfThreads/(llama_turbo4|qwen2_q8_0|qwen3_turbo2|qwen35moe_turbo3)$' \
    '^Models/EqualityTest.*/(qwen3moe|qwen35)_f16$' \
    '^Drafters/DraftEqualityTest.*/(DenseDraftModel_turbo3|HybridMtp_f16)$')
  build_tests tsan all
  run_ctest build/tsan -E "$suites"
  run_ctest build/tsan -R "$kept"
  run_sanitized_pytest build/tsan
}

case $* in
  "") stages=(release lint) ;;
  --full) stages=(release lint fuzz slow systemd instruction-sets emulator gpu-targets vulkan vulkan-compilers containers sycl alone newest-boost asan tsan windows) ;;
  -h | --help) usage && exit ;;
  *) stages=("$@") ;;
esac
for stage in "${stages[@]}"; do
  declare -F "stage_$stage" >/dev/null || die "there is no stage $stage; see --help"
done

# Ubuntu's Chromium is only a snap, so there the tests of the page skip.
browser=()
if grep -qsx 'ID=debian' /etc/os-release; then browser=(chromium); fi

cd "$root"
install_packages ccache clang-format-14 clang-tidy libclang-rt-dev git libbenchmark-dev \
  libgmock-dev libgtest-dev openssl python3-venv shellcheck systemd dpkg-dev file groff-base \
  "${vulkan_build_packages[@]}" "${vulkan_driver_packages[@]}" "${browser[@]}"
install_python_packages "$venv" tests/requirements.txt
unpack_packages prometheus prometheus promtool # only some releases have them apart
unpack_packages haproxy haproxy
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || unpack_packages postgresql postgresql

# For the GPU present, so that build/ternd goes on working there.
mapfile -t targets < <(gpu_targets)
use_cuda "${targets[@]:-86}" || say "there is no nvcc to use, so CUDA is tested only under emulation"

for stage in "${stages[@]}"; do
  say "stage $stage"
  started=$SECONDS
  "stage_$stage"
  say "stage $stage took $((SECONDS - started)) s"
done
for part in "${skipped[@]}"; do say "skipped: $part"; done
say "all passed${skipped[*]:+, but for what was skipped}"
