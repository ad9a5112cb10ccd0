#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/build.sh"

usage() {
  cat <<EOF
Usage: deploy/package.sh [--cuda | --portable GPU... | --windows]

Installs missing packages, builds ternd, and makes a .deb for this distribution in build/packages.
  --cuda              builds for every supported NVIDIA GPU too
  --portable GPU...   makes a tarball instead, which needs nothing installed but NVIDIA's driver.
                      A GPU is a compute capability: 86 for an RTX 3090, 89 for a 4090, 120 for a 5090
  --windows           makes a zip for Windows instead, with a cross compiler that micromamba installs
The first two need NVIDIA's toolkit.
EOF
}

# make_deb PRESET FOLDER HAS_CUDA
make_deb() {
  install_packages dpkg-dev file git "${vulkan_build_packages[@]}"
  # An earlier build may have set the folder up for one card, or without systemd.
  build "$1" ternd -DTERND_CUDA="$3" -DTERND_SYSTEMD=ON -DTERND_VULKAN=ON
  cpack --config "$2/CPackConfig.cmake" -B build/packages
  rm -r build/packages/_CPack_Packages
}

make_tarball() {
  local gpu gpus targets=()
  IFS=' ,;' read -ra gpus <<<"$*"
  ((${#gpus[@]} > 0)) || die "--portable needs the GPUs to build for, such as 86 for an RTX 3090"
  for gpu in "${gpus[@]}"; do
    [[ ${gpu//./} =~ ^(sm_?)?([1-9][0-9]{1,2})$ ]] ||
      die "'$gpu' is no compute capability, such as 86; see --help"
    ((BASH_REMATCH[2] >= 75)) || die "$gpu is older than the RTX 20 series (75)"
    targets+=("${BASH_REMATCH[2]}")
  done
  use_cuda "${targets[@]}" || die "no nvcc here can build for ${targets[*]/#/sm_}; name one in \$CUDACXX"
  install_packages git "${vulkan_build_packages[@]}"
  build release ternd "${cuda_flags[@]}" -DTERND_SYSTEMD=ON -DTERND_VULKAN=ON
  deploy/portable/bundle.sh build/ternd build/packages
}

make_zip() {
  # shellcheck source=deploy/windows/tools.sh
  source "$root/deploy/windows/tools.sh"
  provide_windows_tools
  build windows ternd
  deploy/windows/bundle.sh build/windows build/packages
}

cd "$root"
case $* in
  "") make_deb release build OFF ;;
  --cuda) make_deb cuda build/cuda ON ;;
  --portable | "--portable "*) make_tarball "${@:2}" ;;
  --windows) make_zip ;;
  -h | --help) usage ;;
  *) die "it takes --cuda, --portable or --windows; see --help" ;;
esac
