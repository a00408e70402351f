#!/usr/bin/env bash
# Sets up, then runs every check: lint, types, layers, the manual's site, the stub pipeline, and the tests (schemas among them).
#   scripts/check.sh            the tests that need no engine, agent, daemon or browser
#   scripts/check.sh --system   also those that do
#   scripts/check.sh --all      also the long simulations, real models and large installs
# Arguments go to pytest. A test whose component is missing skips, and says what it lacks.
set -euo pipefail
cd "$(dirname "$0")/.."

# CadQuery and build123d are large, and only long tests use them.
[[ " $* " == *" --all "* ]] && cad=cad || cad=mesh
scripts/setup.sh "local,audio,$cad,text,embeddings,cloud,cluster,dev"
export PATH="$PWD/.venv/bin:$PATH"

ruff check .
ruff format --check .

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

beside_the_tests() {
  lint-imports --no-cache
  mypy
  zensical build --strict --clean
  env -u DAGSTER_HOME evals --project "$scratch" all tests/fixtures/exp-transform.yaml --stub >/dev/null
  evals verify "$scratch/runs/exp-transform/default/bundles"
}
beside_the_tests >"$scratch/log" 2>&1 &

failed=0
pytest --numprocesses 2 --dist loadfile --durations 15 "$@" || failed=$?
wait $! || failed=$?
cat "$scratch/log"
exit "$failed"
