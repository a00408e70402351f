telemetry:
  enabled: false

# The UI's invitation to a newsletter.
nux:
  enabled: false

storage:
  postgres:
    postgres_url:
      env: EVALS_POSTGRES_URL

# The jobs `all` and `report` wait for a run of each stage, so they must leave places free for those.
run_queue:
  dequeue_interval_seconds: 1
  max_concurrent_runs: 8
  tag_concurrency_limits:
    - {key: evals/chain, limit: 4}

run_monitoring:
  enabled: true
  start_timeout_seconds: 600

run_launcher:
  module: dagster_docker
  class: DockerRunLauncher
  config:
    image: localhost/evals-dagster
    network: evals
    # Each of these must be set in compose.yaml. Add the variables that your models.yaml names
    # and, for a bucket, EVALS_STORE and its AWS_* variables.
    env_vars:
      - EVALS_POSTGRES_URL
      - ANTHROPIC_API_KEY
      - OPENAI_API_KEY
    container_kwargs:
      # The project, this file and the engine's socket, at the daemon's paths.
      volumes_from: [evals-daemon]
      auto_remove: true
      init: true
      # Time for a cancelled run to remove its agents' containers.
      stop_timeout: 60
