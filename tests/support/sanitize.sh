#!/bin/sh
# Runs a test program under compute-sanitizer. Exit code 77 means skipped: there is no GPU, or no sanitizer.
PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin"
if ! command -v compute-sanitizer >/dev/null; then
  echo "There is no compute-sanitizer, so these tests are skipped."
  exit 77
fi
"$1" --help >/dev/null
if [ $? -eq 77 ]; then
  echo "There is no GPU, so these tests are skipped."
  exit 77
fi
exec compute-sanitizer --error-exitcode 1 "$@"
