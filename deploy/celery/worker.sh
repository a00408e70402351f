#!/usr/bin/env bash
# One worker, which takes one run at a time. Arguments go to `celery worker`.
set -euo pipefail
: "${EVALS_PROJECT:?the directory of the project, at the same path on every machine}"
: "${DAGSTER_HOME:?a directory that holds a copy of deploy/celery/dagster.yaml}"
: "${EVALS_POSTGRES_URL:?postgresql+psycopg2://USER:PASSWORD@HOST/DATABASE}"
: "${EVALS_REDIS_URL:?redis://:PASSWORD@HOST:6379/0}"

here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH} DAGSTER_DISABLE_TELEMETRY=1
cd "$EVALS_PROJECT"
# Without --disable-prefetch, a shard could wait behind another while a second worker stands idle.
exec celery --app dagster_celery.app worker --queues dagster --concurrency 1 --disable-prefetch "$@"
