# Replays an experiment, each stage with only the credentials that it needs. See docs/reference/replay.md.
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
      publish:
        description: Commit the report and its bundles to reports/evals/
        type: boolean
        default: false

permissions: {}

defaults:
  run: {shell: bash}

# Inputs reach the shell as variables, never as text in a script.
env:
  EXPERIMENT: ${{ inputs.experiment }}
  MODES: ${{ inputs.modes }}
  TRIALS: ${{ inputs.trials }}
  RUN_ID: github-${{ github.run_id }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: .github/replay/install
      - id: needs
        run: |
          .github/replay/stage validate
          python .github/replay/prepare.py plan >>"$GITHUB_OUTPUT"
      - id: matrix
        env:
          EMBEDDED: ${{ steps.needs.outputs.embedded }}
          HAS_KEY: ${{ secrets.ANTHROPIC_API_KEY != '' || secrets.MODEL_API_KEY != '' || secrets.OPENAI_API_KEY != '' }}
        run: |
          if [[ $HAS_KEY != true && $EMBEDDED != true ]]; then
            echo "::notice::Skipped: no model credential is set. Add the secret ANTHROPIC_API_KEY, OPENAI_API_KEY or MODEL_API_KEY."
            exit 0
          fi
          # Two jobs a shard and five others must stay within 256, so this may be raised to 125.
          matrix=$(.github/replay/stage matrix --github-json --max-jobs 16)
          # Numbered here, since act leaves the context `strategy` without numbers and shards would share one artifact.
          matrix=$(jq -c '.include |= [length as $jobs | to_entries[] | .value + {job: (.key + 1), jobs: $jobs}]' <<<"$matrix")
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  agent:
    name: agent ${{ matrix.job }}
    needs: plan
    if: needs.plan.outputs.matrix != ''
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    strategy:
      fail-fast: false
      # Each job keeps to a provider's concurrency by itself.
      max-parallel: 4
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: .github/replay/install local
      - run: python .github/replay/prepare.py agent
      - name: Generate
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          CELL_ID: ${{ matrix.cell_id }}
          SHARD: ${{ matrix.shard }}
          EVALS_BUDGET_PARTS: ${{ matrix.jobs }}
        run: |
          if [[ $SHARD ]]; then filter="shard=$SHARD"; else filter="cell_id=$CELL_ID"; fi
          .github/replay/stage run --no-grade --sandbox docker --filter "$filter"
      - run: |
          .github/replay/stage bundle --cells-only
          .github/replay/hand-on bundles invocations
      - uses: actions/upload-artifact@v7
        with:
          name: outputs-${{ matrix.job }}
          path: outgoing
          if-no-files-found: error
          overwrite: true

  score:
    name: score ${{ matrix.job }}
    needs: [plan, agent]
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: .github/replay/install
      - run: python .github/replay/prepare.py score
      - uses: actions/download-artifact@v8
        with:
          name: outputs-${{ matrix.job }}
          path: incoming
      - name: Grade
        run: |
          .github/replay/stage merge incoming
          .github/replay/stage grade --sandbox docker
          .github/replay/stage bundle --cells-only
          .github/replay/hand-on bundles invocations
      - uses: actions/upload-artifact@v7
        with:
          name: scores-${{ matrix.job }}
          path: outgoing
          if-no-files-found: error
          overwrite: true

  judge:
    needs: score
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: .github/replay/install local
      - run: python .github/replay/prepare.py judge
      - uses: actions/download-artifact@v8
        with:
          pattern: outputs-*
          path: incoming/outputs
      - uses: actions/download-artifact@v8
        with:
          pattern: scores-*
          path: incoming/scores
      # In this order, a scoring job can add grades to the outputs but cannot replace them.
      - run: |
          .github/replay/stage merge incoming/outputs
          .github/replay/stage merge incoming/scores
      - name: Judge
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: .github/replay/stage judge
      - run: |
          .github/replay/stage bundle
          .github/replay/hand-on bundles
      - uses: actions/upload-artifact@v7
        with:
          name: judged
          path: outgoing
          if-no-files-found: error
          overwrite: true

  report:
    needs: judge
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: .github/replay/install
      - uses: actions/download-artifact@v8
        with:
          name: judged
          path: incoming
      - name: Reduce, bundle and verify
        run: |
          .github/replay/stage merge incoming
          .github/replay/stage bundle --validate
          .github/replay/hand-on bundles report.md report.html results.json
          head -c 1000000 outgoing/report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: report
          path: outgoing
          if-no-files-found: error
          overwrite: true

  # Has no checkout: neither a model's code nor the repository's runs beside the signing identity.
  attest:
    needs: report
    runs-on: ubuntu-24.04
    permissions: {contents: read, id-token: write, attestations: write}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: report
          path: report
      - run: jq '{experiment, experiment_digest, run_id, harness_version}' report/bundles/manifest.json >predicate.json
      - uses: actions/attest@v4
        with:
          subject-path: |
            report/bundles/manifest.json
            report/report.md
            report/report.html
            report/results.json
          predicate-type: urn:evals-dagster:run:v1
          predicate-path: predicate.json

  publish:
    needs: attest
    if: inputs.publish
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v7
        with:
          # The branch as it is now, which may have moved on during the replay.
          ref: ${{ github.ref }}
      - uses: actions/download-artifact@v8
        with:
          name: report
          path: reports/evals/${{ env.RUN_ID }}
      - run: |
          git add --force "reports/evals/$RUN_ID"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Publish the report of $RUN_ID"
          git push
