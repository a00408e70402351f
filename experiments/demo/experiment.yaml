schema_version: 2
id: demo
question: Is SmolLM2-360M better than SmolLM2-135M at a support desk's chores?
independent_variables: [model]
matrix:
  model: [local/smollm2-135m, local/smollm2-360m]
  repetitions: 2
task: ../../tasks/support-desk
# No rule can score the three summaries. Rank them yourself with `evals prefer`, or name a judge. No cell will run again.
# judges:
#   - {id: luna, model: openai/gpt-6-luna, rubric: ../../judges/support-desk.yaml}
