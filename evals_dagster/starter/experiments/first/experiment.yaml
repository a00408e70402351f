# yaml-language-server: $schema=../../schemas/experiment.schema.json
schema_version: 2
id: first
question: Does asking for a bare answer make the model less accurate?
agents:
  chatty: agents/chatty.md
  terse: agents/terse.md
matrix:
  model: [local/smollm2-135m] # provider/id, from models.yaml
  agent: [chatty, terse]
  repetitions: 2
task: ../../tasks/capitals
# A judge compares the answers in pairs, blind. It takes a stronger model than this one.
# judges:
#   - {id: luna, model: openai/gpt-6-luna, rubric: ../../judges/helpful.yaml}
