#!/usr/bin/env bash
# Runs Windows CPython under wine, with this checkout installed uncompiled: `wine.sh ARGUMENTS...`.
# The first call installs wine from Debian, and Python from conda-forge into build/windows.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
home=$root/build/windows
packages=$home/python/Lib/site-packages

export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEPATH="Z:$home/python;Z:$home/python/Library/bin"
# NumPy needs parts of the C runtime that wine 8 lacks, so conda's own is used. The other three
# would ask to be downloaded, or open a debugger.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=d"
# Without cached bytecode, each of the tests' processes would take seconds to start.
unset PYTHONDONTWRITEBYTECODE

install() {
    python3 -m pip install -q --no-compile --target "$packages" --upgrade --platform win_amd64 \
        --python-version 3.12 --only-binary=:all: "$@"
}

if ! command -v wine >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends wine wine64 >/dev/null
fi

if [ ! "$home/ready" -nt "$root/pyproject.toml" ] || [ ! "$home/ready" -nt "$root/requirements/windows.txt" ]; then
    [ -e "$home/python/python.exe" ] || micromamba create -y -q -p "$home/python" --platform win-64 \
        --override-channels -c conda-forge python=3.12
    PYTREE_PLUGINS_PURE=1 python3 -m pip wheel -q --no-deps -w "$home/wheel" "$root"
    install "$home"/wheel/*.whl -r "$root/requirements/core.txt" -r "$root/requirements/windows.txt"
    # Only the wheel's entry points are kept. The code comes from the checkout, so an edit needs no new install.
    find "$packages" -maxdepth 1 -name 'pytree_plugins*' ! -name '*.dist-info' -exec rm -r {} +
    rm -r "$home/wheel"
    printf 'Z:%s\nZ:%s/plugins\n' "$root" "$root" >"$packages/checkout.pth"
    # Python would use these two if it found them, and wine 8 has only stubs.
    echo 'import sys, _winapi; del _winapi.CopyFile2; sys.modules["_wmi"] = None' >"$packages/wine.pth"
    [ -d "$WINEPREFIX" ] || { wineboot --init && wine winecfg -v win10; }
    touch "$home/ready"
fi

# Python cannot start under wine on a terminal's or a file's handles, but can on pipes.
true | wine "$home/python/python.exe" "$@" 2>&1 | cat
