#!/usr/bin/env bash
# Runs a command with Wine ready, where only loopback can be reached. Whatever it starts ends with it.
# Usage: tests/windows/wine.sh COMMAND...
set -euo pipefail
script=$(readlink -f "$0")

if (($$ != 1)); then
  # Runs share Wine's folder, so they take turns. The user is nobody, since PostgreSQL refuses root.
  # Debian's Wine cannot start when a randomly placed heap covers Windows' page at 0x7ffe0000.
  exec flock "$script" setarch --addr-no-randomize \
    unshare --map-user=65534 --map-group=65534 --keep-caps --net --pid --fork --kill-child \
    --mount-proc "$script" "$@"
fi
ip link set lo up

export WINE=/usr/lib/wine/wine64 WINESERVER=/usr/lib/wine/wineserver64 LC_ALL=C.UTF-8
export WINEDEBUG=-all,err+virtual # or a program that Wine cannot map would end with no message
export WINEPREFIX=${script%/tests/windows/*}/build/windows-tools/wine
# Without these, Wine would download Mono and Gecko, and add to the user's menus.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='

# Wine passes Vulkan on only if it has a display.
display=$(mktemp)
Xvfb -displayfd 3 -nolisten tcp -nolisten unix 3>"$display" 2>/dev/null &
until [[ -s $display ]]; do
  kill -0 $!
  sleep 0.1
done
DISPLAY=:$(<"$display")
export DISPLAY
rm "$display"

mkdir -p "$WINEPREFIX"
"$WINESERVER" --persistent
# Windows' own processes start now, so that they hold no test's pipes.
"$WINE" wineboot </dev/null >/dev/null 2>&1

status=0
"$@" || status=$?
"$WINESERVER" --kill || true # it saves the registry
exit "$status"
