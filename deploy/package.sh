#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/build.sh"

usage() {
  cat <<EOF
Usage: deploy/package.sh [--cuda]

Installs missing packages, builds ternd, and makes a .deb for this distribution in build/packages.
--cuda builds for every supported NVIDIA GPU too, and needs NVIDIA's toolkit.
EOF
}

case $* in
  "") preset=release folder=build has_cuda=OFF ;;
  --cuda) preset=cuda folder=build/cuda has_cuda=ON ;;
  -h | --help) usage && exit ;;
  *) die "the only flag is --cuda" ;;
esac

cd "$root"
install_packages dpkg-dev file git
# The quickstart may have set build/ up for one card.
build "$preset" ternd -DTERND_CUDA="$has_cuda"
cpack --config "$folder/CPackConfig.cmake" -B build/packages
rm -r build/packages/_CPack_Packages
