# shellcheck shell=bash
# Installing packages and building: shared by deploy/quickstart.sh and tests/run.sh, which source it.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "$(basename "$0")" "$*" >&2
  exit 1
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

build_packages() {
  echo ca-certificates cmake g++ ninja-build pkgconf libcli11-dev libfmt-dev libpcre2-dev \
    libspdlog-dev libsqlite3-dev libssl-dev libsystemd-dev libutf8proc-dev libxxhash-dev \
    libyaml-cpp-dev libzstd-dev prometheus-cpp-dev zlib1g-dev
  echo libexif-dev libgif-dev libjpeg-dev libpng-dev libpq-dev libwebp-dev
  # Each of libcurl's builds will do, and installing one removes the others.
  is_installed libcurl4-gnutls-dev || echo libcurl4-openssl-dev
  # Debian 12's default Boost is 1.74, which has no JSON or URL library.
  if grep -qs 'CODENAME=bookworm' /etc/os-release; then
    echo libboost1.81-dev libboost-json1.81-dev libboost-url1.81-dev
  else
    echo libboost-dev libboost-json-dev libboost-url-dev
  fi
}

# With these the build has the Vulkan back end, and with the driver's it can use Intel and AMD GPUs.
# shellcheck disable=SC2034
vulkan_build_packages=(glslc libvulkan-dev) vulkan_driver_packages=(libvulkan1 mesa-vulkan-drivers)

# Installs the build's packages and those named, where they are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "this system has no apt, so it must already have the likes of: $(build_packages | xargs) $*"
    return
  fi
  for package in $(build_packages) "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # One broken third-party source must not stop an installation that can do without it.
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; using the lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes \
    --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# provide_conda FOLDER PACKAGE...
# Installs conda-forge's packages into build/FOLDER, unless they are there. Says why if it cannot.
provide_conda() {
  local prefix=$root/build/$1
  [[ ! -e $prefix/installed ]] || return 0
  if ! command -v micromamba >/dev/null; then
    say "there is no micromamba to install build/$1 with"
    return 1
  fi
  say "installing ${*:2} into build/$1"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" -c conda-forge "${@:2}" >&2 &&
    touch "$prefix/installed"
}

# fetch_debian_sources FOLDER PACKAGE...
# Downloads Debian 12's source packages. Package lists of its own need no root.
fetch_debian_sources() (
  mkdir -p "$1"/{lists/partial,parts}
  cd "$1" || exit
  cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
    sed -n 's/^deb \(.* bookworm\)/deb-src \1/p' >sources.list || true
  if [[ -e /etc/apt/sources.list.d/debian.sources ]]; then
    sed 's/^Types: .*/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >parts/debian.sources
  fi
  local apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Debug::NoLocking=true
    -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/parts")
  "${apt[@]}" update || true
  "${apt[@]}" source --download-only "${@:2}"
)

# The memory limit, in bytes, of this process's cgroup and of each above it, under either version.
memory_limits() {
  local controllers path file
  while IFS=: read -r _ controllers path; do
    case ,$controllers, in
      ,,) file=memory.max ;;
      *,memory,*) file=memory.limit_in_bytes ;;
      *) continue ;;
    esac
    while :; do
      grep -shx '[0-9]\+' "/sys/fs/cgroup/$controllers$path/$file" || true
      [[ $path == */* ]] || break
      path=${path%/*}
    done
  done </proc/$$/cgroup
}

# One job for each core, while each can have the 1.5 GiB that the largest files take to compile.
job_count() {
  local kibibytes limit jobs cores
  kibibytes=$(awk '/^MemAvailable:/ {print $2}' /proc/meminfo)
  for limit in $(memory_limits); do
    ((limit / 1024 >= kibibytes)) || kibibytes=$((limit / 1024))
  done
  jobs=$((kibibytes / (1536 * 1024)))
  cores=$(nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs < 1 ? 1 : jobs > cores ? cores : jobs))}"
}

# The compute capability of each NVIDIA GPU, such as 86.
gpu_targets() {
  local report
  report=$(PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu=compute_cap --format=csv,noheader \
    2>/dev/null) || return 0
  sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' <<<"$report" | sort -nu
}

# find_nvcc TARGET...
# An nvcc that has C++20 and knows them all, and whose programs the driver (if any) can run. With
# $CUDACXX set, it tries no other.
find_nvcc() {
  local nvcc major newest target candidates=("$(command -v nvcc)" /usr/local/cuda*/bin/nvcc)
  [[ -z ${CUDACXX:-} ]] || candidates=("$CUDACXX")
  newest=$(PATH=$PATH:/usr/lib/wsl/lib nvidia-smi 2>/dev/null |
    sed -n 's/.*CUDA Version: \([0-9]*\)\..*/\1/p') || true
  for nvcc in "${candidates[@]}"; do
    major=$("$nvcc" --version 2>/dev/null | sed -n 's/.*release \([0-9]*\)\..*/\1/p') || continue
    ((${major:-0} >= 12 && major <= ${newest:-major})) || continue
    for target; do
      grep -qx "sm_$target" <<<"$("$nvcc" --list-gpu-code)" || continue 2
    done
    echo "$nvcc"
    return
  done
  return 1
}

# use_cuda TARGET...
# Sets `cuda_flags` for `build`, or fails if no nvcc will do.
use_cuda() {
  local nvcc
  nvcc=$(find_nvcc "$@") || return
  local IFS=';'
  cuda_flags=(-DTERND_CUDA=ON -DCMAKE_CUDA_COMPILER="$nvcc" -DTERND_CUDA_TARGETS="$*")
}
# shellcheck disable=SC2034
cuda_flags=(-DTERND_CUDA=OFF)

# build PRESET TARGET [CMAKE FLAG...]
build() {
  local preset=$1 target=$2
  shift 2
  say "building the $preset preset"
  (
    cd "$root" &&
      cmake --preset "$preset" --log-level=WARNING "$@" >/dev/null &&
      cmake --build --preset "$preset" --target "$target" --parallel "$(job_count)" >&2
  )
}

# run_shards COMMAND...
# Runs a GoogleTest program in one process for each job.
run_shards() {
  local shards
  shards=$(job_count)
  seq 0 $((shards - 1)) | xargs --max-procs "$shards" -I '{shard}' \
    env GTEST_TOTAL_SHARDS="$shards" GTEST_SHARD_INDEX='{shard}' "$@" --gtest_brief=1
}
