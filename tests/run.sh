#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../deploy/build.sh"

venv=$root/build/venv

usage() {
  cat <<EOF
Usage: tests/run.sh [--full]

Installs what the tests need, builds, and runs the C++ tests, the end-to-end tests and the linters.
--full adds the slow tests, and runs the others again under the sanitizers.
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

# The tests that compare with llama.cpp itself skip if there is none.
provide_llama_cpp() {
  local prefix=$root/build/llama.cpp
  [[ -z ${LLAMA_CPP_BIN:-} ]] && command -v micromamba >/dev/null || return 0
  if [[ ! -x $prefix/bin/llama-server ]]; then
    say "installing llama.cpp into build/llama.cpp"
    if ! micromamba create --quiet --yes --prefix "$prefix" -c conda-forge llama.cpp; then
      say "llama.cpp could not be installed, so the tests that need it will skip"
      return
    fi
  fi
  export LLAMA_CPP_BIN=$prefix/bin
}

# unpack_packages FOLDER PACKAGE...
# For servers, which installing would start. Each package brings the program of its name, and the
# libraries that the system lacks. Package lists of its own need no root.
unpack_packages() (
  local folder=$root/build/$1 package archive
  shift
  has_program() { [[ -x $folder/usr/bin/$1 || -x $folder/usr/sbin/$1 ]]; }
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

# test_build PRESET FOLDER [PYTEST FLAG...]
test_build() {
  local preset=$1 folder=$2
  shift 2
  build "$preset" all -DTERND_BUILD_TESTS=ON -DTERND_WERROR=ON
  say "testing the $preset preset"
  ctest --test-dir "$folder" --parallel "$(job_count)" --output-on-failure --no-tests=error \
    --timeout 900 --progress
  TERND_BUILD_DIR=$root/$folder "$venv/bin/pytest" -m "not full" \
    --numprocesses "$(job_count)" --dist loadfile "$@"
}

case $* in
  "") full=false ;;
  --full) full=true ;;
  -h | --help) usage && exit ;;
  *) die "the only flag is --full" ;;
esac

# Ubuntu's Chromium is only a snap, so there the tests of the page skip.
browser=()
if grep -qsx 'ID=debian' /etc/os-release; then browser=(chromium); fi

cd "$root"
install_packages ccache clang-format-14 clang-tidy git libbenchmark-dev libgmock-dev \
  libgtest-dev openssl python3-venv shellcheck systemd dpkg-dev file groff-base "${browser[@]}"
install_python_packages "$venv" tests/requirements.txt
unpack_packages prometheus prometheus promtool # only some releases have them apart
unpack_packages haproxy haproxy

test_build release build
say "linting"
PATH=$venv/bin:$PATH python3 tests/lint.py --jobs "$(job_count)"

if $full; then
  tests/instruction_sets/run.sh
  provide_llama_cpp
  provide_aider
  say "running the slow tests"
  # One at a time, since each takes every core.
  TERND_BUILD_DIR=$root/build "$venv/bin/pytest" -m full
  # A real model is too slow there, and the tiny ones run the same code.
  for sanitizer in asan tsan; do
    test_build "$sanitizer" "build/$sanitizer" --ignore tests/e2e/test_real_model.py
  done
fi
say "all passed"
