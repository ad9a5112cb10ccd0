#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../deploy/build.sh"

usage() {
  cat <<EOF
Usage: tests/bare_root.sh FOLDER STAGE

Tries ternd on a bare system, as a new user would. It needs root, debootstrap and curl. The system
is Debian 12, or with SUITE=noble Ubuntu 24.04.

  bootstrap    Make the system in FOLDER/bare, unless it is there
  deb FILE     In a fresh copy of it: install that package, get an answer, upgrade and purge
  tarball FILE In a fresh copy: unpack that portable tarball, install nothing, and get an answer
  clone        In a fresh copy: clone this checkout's HEAD, run the quickstart and get an answer
  package      In that copy: update the clone, and run deploy/package.sh; then as deb, with the result
  tests        In that copy: update the clone, run tests/run.sh, and check what it skipped
  all          All but deb and tarball

Debian's mirror, the proxies and the certificates are this machine's; \$MIRROR names another mirror.
\$MODEL, an hf: name, replaces the default model. The logs are left in FOLDER.
EOF
}

# Whatever is mounted or started within ends with the command, and the host never sees it.
isolated=(unshare --mount --propagation private --pid --fork --kill-child)

# No folder of the host's is mounted, so nothing that is removed inside can be the host's.
mount_and_run() {
  local system=$1 device
  shift
  mount --bind "$system" "$system" # so that / is a mount point, as some programs expect
  mount -t proc proc "$system/proc"
  mount -t sysfs -o ro sysfs "$system/sys"
  mount -t tmpfs -o mode=755 tmpfs "$system/dev"
  for device in full null random tty urandom zero; do
    touch "$system/dev/$device"
    mount --bind "/dev/$device" "$system/dev/$device"
  done
  mkdir "$system/dev/pts"
  mkdir -m 1777 "$system/dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$system/dev/pts"
  ln -s pts/ptmx /proc/self/fd "$system/dev"
  for device in 0:stdin 1:stdout 2:stderr; do
    ln -s "fd/${device%:*}" "$system/dev/${device#*:}"
  done
  # This shell stays as the namespace's first process, which reaps orphans.
  chroot "$system" "$@" &
  wait $!
}

# Sets `system`, and `inside` to the prefix that runs a command there.
use_system() {
  local name variables=(HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive
    PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin)
  for name in $(compgen -e); do
    case ${name^^} in
      *_PROXY | HF_ENDPOINT | PIP_*INDEX_URL | PIP_TRUSTED_HOST | PIP_DEFAULT_TIMEOUT)
        variables+=("$name=${!name}")
        ;;
    esac
  done
  system=$folder/$1
  inside=("${isolated[@]}" bash -ec "$(declare -f mount_and_run); mount_and_run \"\$@\"" bash
    "$system" env -i "${variables[@]}")
}

host_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p
}

# Installing ca-certificates takes up the certificates.
copy_network_settings() {
  local path
  for path in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates; do
    [[ ! -e $path ]] || cp -rL --parents --remove-destination "$path" "$system"
  done
  apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/Ip' >"$system/etc/apt/apt.conf.d/90host"
  [[ ! -x $system/usr/sbin/update-ca-certificates ]] || "${inside[@]}" update-ca-certificates
}

bootstrap() {
  [[ ! -d $folder/bare ]] || return 0
  local system_flags proxy=${http_proxy:-}
  case ${SUITE:-bookworm} in
    bookworm) system_flags=(bookworm "$folder/unfinished" "${MIRROR:-$(host_mirror)}") ;;
    # Debian 12 has neither Ubuntu's keyring, for which HTTPS stands in, nor a script of this name.
    noble)
      system_flags=(--components "main,universe" noble "$folder/unfinished"
        "${MIRROR:-https://archive.ubuntu.com/ubuntu}" gutsy)
      ;;
    *) die "SUITE must be bookworm or noble" ;;
  esac
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  say "bootstrapping $folder/bare"
  rm -rf --one-file-system "$folder/unfinished"
  http_proxy=$proxy "${isolated[@]}" --mount-proc \
    debootstrap --variant=minbase "${system_flags[@]}" \
    >"$folder/bootstrap.log" || die "debootstrap failed: see $folder/bootstrap.log"
  # Packages may start no service.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$folder/unfinished/usr/sbin/policy-rc.d"
  mv "$folder/unfinished" "$folder/bare"
}

use_fresh_copy() {
  [[ -d $folder/bare ]] || die "run the bootstrap stage first"
  use_system "$1"
  rm -rf --one-file-system "$system"
  cp -a "$folder/bare" "$system"
  copy_network_settings
}

# Runs a command that serves, and asks it a question.
expect_answer() (
  local log=$system.log url="" answer
  : >"$log"
  "${inside[@]}" env TERND_SERVER_PORT=0 TERND_ENGINE_DEVICE=cpu \
    ${MODEL:+"TERND_MODEL_PATH=$MODEL"} "$@" >"$log" 2>&1 &
  server=$!
  trap 'kill -KILL "$server" 2>/dev/null || true' EXIT
  until [[ -n $url ]]; do
    kill -0 "$server" 2>/dev/null || die "it did not start: $(tail -n 20 "$log")"
    sleep 1
    url=$(sed -n 's|.*ready: .*\(http://[^ ]*\)/v1.*|\1|p' "$log")
  done
  local curl=(curl --silent --show-error --fail-with-body --noproxy '*' --max-time 600)
  answer=$("${curl[@]}" "$url/v1/chat/completions" -d '{"temperature": 0, "max_tokens": 24,
    "messages": [{"role": "user", "content": "What is the capital of France?"}]}')
  [[ $answer == *Paris* ]] || die "a wrong answer: $answer"
  [[ $("${curl[@]}" "$url/") == *"<title>ternd"* ]] || die "it does not serve the page"
  say "it answers: $(grep -o '"content":"[^"]*"' <<<"$answer")"
)

# To the same package under a later version.
upgrade_package() {
  dpkg-deb --raw-extract "$1" "$system/tmp/later"
  sed -i 's/^Version: .*/&+later/' "$system/tmp/later/DEBIAN/control"
  dpkg-deb -Znone --build "$system/tmp/later" "$system/tmp/later.deb" >/dev/null
  "${inside[@]}" dpkg --install /tmp/later.deb
}

try_package() {
  local package=$1 settings=etc/ternd/ternd.yaml command
  use_fresh_copy deb
  say "installing $package"
  cp "$package" "$system/tmp/ternd.deb"
  "${inside[@]}" apt-get update -qq
  "${inside[@]}" apt-get install -qq --no-install-recommends /tmp/ternd.deb >"$folder/install.log"

  # There is no systemd here, so this does its part: the unit's command, a user and two folders.
  read -ra command < <(sed -n 's/^ExecStart=//p' "$system/usr/lib/systemd/system/ternd.service")
  "${inside[@]}" install -d -o nobody /var/lib/ternd /var/cache/ternd
  expect_answer STATE_DIRECTORY=/var/lib/ternd CACHE_DIRECTORY=/var/cache/ternd \
    setpriv --reuid=nobody --regid=nogroup --clear-groups "${command[@]}"

  echo "# mine" >>"$system/$settings"
  upgrade_package "$package"
  grep -qx "# mine" "$system/$settings" || die "the upgrade replaced the settings"
  "${inside[@]}" dpkg --purge ternd
  [[ ! -e $system/$settings && ! -e $system/var/cache/ternd ]] || die "the purge left files"
  [[ -e $system/var/lib/ternd/usage.db ]] || die "the purge removed the ledger"
  say "the package passed"
}

try_tarball() {
  use_fresh_copy tarball
  cp "$1" "$system/tmp/ternd.tar.gz"
  "${inside[@]}" tar --extract --file /tmp/ternd.tar.gz --directory /opt --strip-components 1
  "${inside[@]}" /opt/ternd --version
  # A private authority, such as a proxy's, is not among the tarball's.
  find /usr/local/share/ca-certificates -name '*.crt' -exec awk 1 {} + \
    >>"$system/opt/lib/ca-certificates.crt"
  MODEL=${MODEL:-hf:HuggingFaceTB/SmolLM2-135M-Instruct} expect_answer \
    HOME=/tmp setpriv --reuid=nobody --regid=nogroup --clear-groups /opt/ternd serve
  say "the tarball passed"
}

publish_head() {
  git init --quiet --bare --initial-branch=main "$system/srv/ternd.git"
  git -C "$root" push --quiet --force "$system/srv/ternd.git" HEAD:refs/heads/main
}

try_clone() {
  use_fresh_copy clone
  "${inside[@]}" apt-get update -qq
  "${inside[@]}" apt-get install -qq --no-install-recommends git >"$folder/install.log"
  publish_head
  "${inside[@]}" git clone --quiet file:///srv/ternd.git /root/ternd
  say "running the quickstart; its log is $system.log"
  expect_answer /root/ternd/deploy/quickstart.sh
  say "the quickstart passed"
}

update_clone() {
  use_system clone
  [[ -d $system/root/ternd ]] || die "run the clone stage first"
  publish_head
  "${inside[@]}" sh -c 'cd /root/ternd && git fetch --quiet && git reset --quiet --hard origin/main'
}

try_own_package() {
  update_clone
  "${inside[@]}" /root/ternd/deploy/package.sh >"$folder/package.log" 2>&1 ||
    die "deploy/package.sh failed: see $folder/package.log"
  mv "$system"/root/ternd/build/packages/ternd_*.deb "$folder/ternd.deb"
  try_package "$folder/ternd.deb"
}

# list_skips CTEST_LOG PYTEST_OUTPUT: a line for each, with its file and its reason.
list_skips() {
  awk '/: Skipped$/ { place = $0; getline; print place, $0 }' "$1"
  grep '^SKIPPED ' "$2" || true
}

run_tests() {
  update_clone
  local log=$folder/tests.log ctest_log=$system/root/ternd/build/Testing/Temporary/LastTest.log
  "${inside[@]}" /root/ternd/tests/run.sh 2>&1 | tee "$log"

  grep -q '^Command: .*/parity_tests"' "$ctest_log" || die "no parity test ran"
  list_skips "$ctest_log" "$log" | sort -u | tee "$folder/skips.log"
  # The machine may lack a GPU, nvcc, room for many open files, Chromium, and the public data, which
  # no test of numbers needs. A chroot has no user namespaces, and the deeper checks are for --full.
  local excuses='GPU|nvcc|has no CUDA|open files|only as a snap|\.\./shared|TERND_TEST_TEMPLATES'
  excuses+='|unshare cannot|TERND_CHECKS'
  if grep -vE "$excuses" "$folder/skips.log" >/dev/null ||
    grep -E 'tests/(emulator|kernels|parity|simulation)/.*\.\./shared' "$folder/skips.log"; then
    die "a test skipped that should have run: see $folder/skips.log"
  fi
  say "the tests passed, and no parity or equality test skipped"
}

[[ ${1:-} != -h && ${1:-} != --help ]] || { usage && exit; }
case $#:${2:-} in
  2:bootstrap | 2:clone | 2:package | 2:tests | 2:all) ;;
  3:deb | 3:tarball) [[ -f $3 ]] || die "there is no file $3" ;;
  *) usage >&2 && exit 1 ;;
esac
((EUID == 0)) || die "it needs root"

folder=$(realpath -m "$1")
[[ $folder != "$root" && $folder != "$root"/* ]] || die "the folder must be outside the checkout"
# The stages remove what they find in it.
[[ -e $folder/.bare_root || -z $(ls -A "$folder" 2>/dev/null) ]] || die "$folder is not empty"
umask 022
mkdir -p "$folder" && touch "$folder/.bare_root"

case $2 in
  bootstrap) bootstrap ;;
  deb) try_package "$3" ;;
  tarball) try_tarball "$3" ;;
  clone) try_clone ;;
  package) try_own_package ;;
  tests) run_tests ;;
  all)
    bootstrap
    try_clone
    try_own_package
    run_tests
    ;;
esac
