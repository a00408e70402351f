# Dagster's webserver, daemon and run workers. Build from the repository's root:
#   docker build --file deploy/Dockerfile --tag localhost/evals-dagster .
ARG BASE=python:3.12-slim-bookworm
FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git python3-venv \
    && rm -rf /var/lib/apt/lists/*

# A stage of its own, so that the slow layer below is rebuilt only when this list or a pin changes.
FROM system AS dependencies
ARG EXTRAS="cloud cluster"
COPY pyproject.toml /
RUN python3 -c 'import sys, tomllib; \
project = tomllib.load(sys.stdin.buffer)["project"]; \
extras = (project["optional-dependencies"][name] for name in sys.argv[1:]); \
print(*sum(extras, project["dependencies"]), sep="\n")' ${EXTRAS} </pyproject.toml >/dependencies.txt

FROM system
COPY --from=dependencies /dependencies.txt /source/
COPY requirements.txt /source/
RUN python3 -m venv /opt/evals \
    && /opt/evals/bin/pip install --no-cache-dir --constraint /source/requirements.txt --requirement /source/dependencies.txt

ENV PATH=/opt/evals/bin:$PATH \
    DAGSTER_HOME=/dagster \
    EVALS_PROJECT=/project \
    DAGSTER_DISABLE_TELEMETRY=1
# For deploy/kubernetes/Dockerfile.
RUN useradd --create-home --uid 10000 evals && install --directory --owner evals /dagster /project
WORKDIR /project

COPY pyproject.toml README.md LICENSE /source/
COPY evals_dagster /source/evals_dagster
RUN pip install --no-cache-dir --no-deps /source
