#!/bin/sh
# The build copies this beside each program of the tests, under that program's name less ".exe".
# It works inside tests/windows/wine.sh.
export WINEPATH="${0%/tests/*}" # for the DLLs
exec "${WINE:?run this through tests/windows/wine.sh}" "$0.exe" "$@"
