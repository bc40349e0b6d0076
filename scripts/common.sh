# shellcheck shell=bash
# Shared by the scripts in this folder. Sourcing it moves to the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

heading() { printf '\n== %s\n' "$*"; }

have() { command -v "$1" >/dev/null; }

# Debian's python3 has the venv module, but cannot make an environment without ensurepip, which is packaged apart.
have_venv() { python3 -c 'import ensurepip, venv' 2>/dev/null; }

# Does nothing when it is given no package.
install_packages() {
  (($# > 0)) || return 0
  have apt-get || fail "apt-get is not here, so install your system's equivalents of: $*"
  local as_root=()
  if ((EUID != 0)); then
    have sudo || fail "sudo is not here, so run this as root first: apt-get install $*"
    as_root=(sudo)
  fi
  heading "Installing $*"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# make_venv FOLDER [OPTION...] keeps an environment that works.
make_venv() {
  if "$1/bin/python" -c 'import pip' 2>/dev/null; then return; fi
  have_venv || install_packages python3 python3-venv
  python3 -m venv --clear "$@"
}

# pip_install VENV ARGUMENT...
pip_install() { "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"; }

# install_wheels FOLDER ARGUMENT... gives the folder its name last, so that a broken download does not pass for a toolkit.
install_wheels() {
  rm -rf "$1" "$1.partial"
  make_venv .deps/venv --system-site-packages &&
    pip_install .deps/venv --only-binary :all: --target "$1.partial" "${@:2}" &&
    mv "$1.partial" "$1"
}

has_test_modules() { "$1" -c 'import numpy, pytest, xdist' 2>/dev/null; }

# Versions are fixed because each release formats and warns a little differently.
clang_format="clang-format-14"

# The Python ones have an environment of their own, so that mypy's findings do not depend on which frameworks are there.
install_formatters() {
  have "$clang_format" || install_packages "$clang_format"
  make_venv .deps/lint
  pip_install .deps/lint ruff==0.17.8 mypy==2.5.0
}

# build TARGET [CMAKE_OPTION...] keeps the generator of an existing build folder, since CMake refuses to change it.
build() {
  local generator=()
  [[ -f build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B build "${generator[@]}" --log-level=WARNING "${@:2}"
  cmake --build build --target "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
