providers:
  local:
    runner: local
    concurrency: 8
    models:
      - id: smollm2-135m
        source: HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
        reasoning: false
        max_tokens: 80
        sampling: {temperature: 0}
      - id: smollm2-360m
        source: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
        reasoning: false
        max_tokens: 80
        sampling: {temperature: 0}
  # ibm-granite/granite-3.3-2b-instruct, converted by llama.cpp to q8_0 and then Q4_0, under its server.
  grader:
    runner: api
    base_url: http://127.0.0.1:8080/v1
    concurrency: 4
    request_timeout_seconds: 1800
    compat: {supportsJsonSchema: true}
    models:
      - {id: granite-3.3-2b, reasoning: false, max_tokens: 200, sampling: {temperature: 0}}
