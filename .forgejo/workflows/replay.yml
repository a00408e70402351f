# Replays an experiment on a self-hosted runner that reaches Ollama, and signs the result. See docs/reference/replay.md.
name: replay

on:
  workflow_dispatch:
    inputs:
      experiment:
        description: The path of an experiment file, or of its directory
        type: string
        required: true
      modes:
        description: Replaces matrix.mode, as in solo,fusion. The run is then not preregistered
        type: string
        default: ""
      trials:
        description: Replaces matrix.repetitions. The run is then not preregistered
        type: string
        default: ""

defaults:
  run: {shell: bash}

# Inputs reach the shell as variables, never as text in a script.
env:
  EXPERIMENT: ${{ inputs.experiment }}
  MODES: ${{ inputs.modes }}
  TRIALS: ${{ inputs.trials }}
  RUN_ID: forgejo-${{ github.run_id }}

# From v6 on, actions/checkout loses its token where the runner's directory is reached through a symlink, as
# under systemd's DynamicUser: https://github.com/actions/checkout/issues/2393
jobs:
  plan:
    runs-on: self-hosted
    outputs:
      ready: ${{ steps.key.outputs.ready }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: .github/replay/install
      - run: |
          .github/replay/stage validate
          python .github/replay/prepare.py plan
      - id: key
        env:
          HAS_KEY: ${{ secrets.EVALS_SIGNING_KEY != '' }}
        run: |
          if [[ $HAS_KEY != true ]]; then
            echo "::notice::Skipped: the secret EVALS_SIGNING_KEY is not set. Make one with evals keygen."
          fi
          echo "ready=$HAS_KEY" >>"$GITHUB_OUTPUT"

  # One job, since one Ollama serves all the cells.
  agent:
    needs: plan
    if: needs.plan.outputs.ready == 'true'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: .github/replay/install
      - run: python .github/replay/prepare.py agent
      - name: Generate
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: .github/replay/stage run --no-grade --sandbox docker
      - run: |
          .github/replay/stage bundle --cells-only
          .github/replay/hand-on bundles invocations
      - uses: forgejo/upload-artifact@v4
        with:
          name: outputs
          path: outgoing
          if-no-files-found: error
          overwrite: true

  score:
    needs: agent
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: .github/replay/install
      - run: python .github/replay/prepare.py score
      - uses: forgejo/download-artifact@v4
        with:
          name: outputs
          path: incoming
      - name: Grade
        run: |
          .github/replay/stage merge incoming
          .github/replay/stage grade --sandbox docker
          .github/replay/stage bundle --cells-only
          .github/replay/hand-on bundles invocations
      - uses: forgejo/upload-artifact@v4
        with:
          name: scores
          path: outgoing
          if-no-files-found: error
          overwrite: true

  judge:
    needs: score
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: .github/replay/install
      - run: python .github/replay/prepare.py judge
      - uses: forgejo/download-artifact@v4
        with:
          name: outputs
          path: incoming/outputs
      - uses: forgejo/download-artifact@v4
        with:
          name: scores
          path: incoming/scores
      # In this order, the scoring job can add grades to the outputs but cannot replace them.
      - run: |
          .github/replay/stage merge incoming/outputs
          .github/replay/stage merge incoming/scores
      - name: Judge
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: .github/replay/stage judge
      - run: |
          .github/replay/stage bundle
          .github/replay/hand-on bundles
      - uses: forgejo/upload-artifact@v4
        with:
          name: judged
          path: outgoing
          if-no-files-found: error
          overwrite: true

  report:
    needs: judge
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: .github/replay/install
      - uses: forgejo/download-artifact@v4
        with:
          name: judged
          path: incoming
      - run: .github/replay/stage merge incoming
      - name: Reduce, sign and verify
        env:
          EVALS_SIGNING_KEY: ${{ secrets.EVALS_SIGNING_KEY }}
        run: |
          key=$(mktemp)
          trap 'rm -f "$key"' EXIT
          printf '%s\n' "$EVALS_SIGNING_KEY" >"$key"
          unset EVALS_SIGNING_KEY
          .github/replay/stage bundle --sign "$key" --validate
          .github/replay/hand-on bundles report.md report.html results.json
      - uses: forgejo/upload-artifact@v4
        with:
          name: report
          path: outgoing
          if-no-files-found: error
          overwrite: true
