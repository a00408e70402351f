# yaml-language-server: $schema=schemas/providers.schema.json
# An experiment names a model as provider/id. Prices are US dollars for a million tokens, as listed in
# December 2026: compare them with your own before you rely on a cost or a budget.
# Try an entry with `evals smoke EXP provider/id`. docs/reference/providers.md has keys, headers, proxies and faults.
schema_version: 2
providers:
  # llama.cpp, loaded by the harness itself: no key and no server. See docs/reference/local-models.md.
  local:
    runner: local
    concurrency: 8
    models:
      - id: smollm2-135m
        name: SmolLM2 135M
        source: HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
        reasoning: false
        context_window: 4096
        max_tokens: 256
        sampling: {temperature: 0.7, top_p: 0.9}
      - id: smollm2-360m
        name: SmolLM2 360M
        source: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
        reasoning: false
        context_window: 4096
        max_tokens: 256
        sampling: {temperature: 0.7, top_p: 0.9}
      - id: smollm2-1.7b
        name: SmolLM2 1.7B
        source: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
        reasoning: false
        context_window: 4096
        max_tokens: 256
        sampling: {temperature: 0.7, top_p: 0.9}

  # Run `ollama pull qwen3:0.6b` first. Ollama cuts a prompt to its own context length, which no request can
  # raise: start it with OLLAMA_CONTEXT_LENGTH=32768. For tasks that need tools, set runner to pi-container.
  ollama:
    runner: api
    base_url: http://localhost:11434/v1
    compat: {supportsDeveloperRole: false, supportsJsonSchema: true, maxTokensField: max_tokens}
    concurrency: 2
    models:
      - id: "qwen3:0.6b"
        name: Qwen3 0.6B
        reasoning: true
        context_window: 32768
        max_tokens: 4096
        # Qwen3 thinks unless told not to, and its template in Ollama knows only on and off.
        thinking_levels: {off: none, minimal: medium, low: medium, high: medium}

  openai:
    runner: api
    api: openai-responses
    base_url: https://api.openai.com/v1
    api_key: {env: OPENAI_API_KEY}
    compat: {supportsJsonSchema: true}
    concurrency: 16
    # Both think unless told not to, and have no level "minimal".
    models:
      - id: gpt-6-luna
        name: GPT-6 Luna
        reasoning: true
        context_window: 272000
        thinking_levels: {off: none, minimal: low}
        price:
          input: 0.1
          output: 0.5
          cache_read: 0.01
          cache_write: 0.125
          long_prompt: {over: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}
      - id: gpt-6.1-terra
        name: GPT-6.1 Terra
        reasoning: true
        context_window: 272000
        thinking_levels: {off: none, minimal: low}
        price:
          input: 1
          output: 5
          cache_read: 0.05
          cache_write: 1.25
          long_prompt: {over: 272000, input: 2, output: 7.5, cache_read: 0.1, cache_write: 2.5}

  anthropic:
    runner: api
    api: anthropic-messages
    base_url: https://api.anthropic.com
    api_key: {env: ANTHROPIC_API_KEY}
    concurrency: 8
    # Both take an effort in place of a thinking budget, and refuse sampling settings. Thinking counts against
    # max_tokens: for hard tasks at a high level, remove that key, and a reply may be as long as the model can write.
    models:
      - id: claude-haiku-5-5
        name: Claude Haiku 5.5
        reasoning: true
        context_window: 1000000
        max_tokens: 16384
        thinking_levels: {minimal: low, low: low, medium: medium, high: high}
        price:
          input: 0.1
          output: 0.5
          cache_read: 0.01
          cache_write: 0.125
          long_prompt: {over: 100000, input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}
      - id: claude-sonnet-5-6
        name: Claude Sonnet 5.6
        reasoning: true
        context_window: 1000000
        max_tokens: 16384
        # This model cannot stop thinking, so "off" is its lowest effort.
        thinking_levels: {off: low, minimal: low, low: low, medium: medium, high: high}
        price: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}

  # Put your resource's name in base_url, and your deployment's name as the id. For Microsoft Entra ID, write
  #   api_key: {command: az account get-access-token --resource https://cognitiveservices.azure.com --query accessToken -o tsv}
  azure:
    runner: api
    api: openai-responses
    base_url: https://your-resource.openai.azure.com/openai/v1
    api_key: {env: AZURE_OPENAI_API_KEY, header: api-key}
    compat: {supportsJsonSchema: true}
    concurrency: 8
    models:
      - id: gpt-6-luna
        reasoning: true
        context_window: 272000
        thinking_levels: {off: none, minimal: low}
        price:
          input: 0.1
          output: 0.5
          cache_read: 0.01
          cache_write: 0.125
          long_prompt: {over: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}

  # Google's OpenAI-compatible endpoint, with a key from AI Studio.
  gemini:
    runner: api
    base_url: https://generativelanguage.googleapis.com/v1beta/openai
    api_key: {env: GEMINI_API_KEY}
    models:
      - id: gemini-3.8-flash
        name: Gemini 3.8 Flash
        reasoning: true
        context_window: 1048576
        max_tokens: 65536
        # This model cannot stop thinking, so "off" is its lowest effort.
        thinking_levels: {off: low, minimal: low}
        price: {input: 0.75, output: 3.75, cache_read: 0.075}

  # Name a model as openrouter/openai/gpt-6-luna. OpenRouter picks a host for each call, and hosts of one open model
  # differ in price and precision: to keep to one, add sampling: {provider: {only: [HOST]}}.
  openrouter:
    runner: api
    base_url: https://openrouter.ai/api/v1
    api_key: {env: OPENROUTER_API_KEY}
    compat: {thinkingFormat: openrouter}
    concurrency: 8
    models:
      - id: openai/gpt-6-luna
        reasoning: true
        context_window: 272000
        # OpenRouter holds back credit for the longest reply of each call in flight.
        max_tokens: 16384
        thinking_levels: {off: none, minimal: low}
        price:
          input: 0.1
          output: 0.5
          cache_read: 0.01
          cache_write: 0.125
          long_prompt: {over: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}

  # DeepSeek thinks unless its own switch says otherwise, and ignores temperature while it does.
  deepseek:
    runner: api
    base_url: https://api.deepseek.com
    api_key: {env: DEEPSEEK_API_KEY}
    compat: {thinkingFormat: deepseek, requiresReasoningContentOnAssistantMessages: true}
    concurrency: 8
    # A busy DeepSeek holds a call in a queue, which only a stream can tell from a slow model.
    stream: true
    models:
      - id: deepseek-flash
        name: DeepSeek Flash
        reasoning: true
        context_window: 1000000
        max_tokens: 65536
        thinking_levels: {minimal: low, medium: high}
        price: {input: 0.3, output: 1.2, cache_read: 0.006}

  # Mistral refuses any field that it does not know, such as the one that asks for a stream's token counts.
  mistral:
    runner: api
    base_url: https://api.mistral.ai/v1
    api_key: {env: MISTRAL_API_KEY}
    compat: {supportsUsageInStreaming: false}
    models:
      - id: mistral-small-2603
        name: Mistral Small 4
        reasoning: true
        context_window: 262144
        max_tokens: 32768
        thinking_levels: {off: none, minimal: high, low: high, medium: high}
        price: {input: 0.15, output: 0.6, cache_read: 0.015}

  # Claude on Amazon Bedrock, with a Bedrock API key. Put your region in base_url; the id is an inference profile's.
  # To sign with your AWS credentials instead, write api_key: {aws: us-east-1}.
  bedrock:
    runner: api
    api: anthropic-messages
    base_url: https://bedrock-runtime.us-east-1.amazonaws.com/anthropic
    api_key: {env: AWS_BEARER_TOKEN_BEDROCK}
    models:
      - id: global.anthropic.claude-haiku-5-5
        name: Claude Haiku 5.5
        reasoning: true
        context_window: 1000000
        max_tokens: 16384
        price:
          input: 0.1
          output: 0.5
          cache_read: 0.01
          cache_write: 0.125
          long_prompt: {over: 100000, input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}

  # Set VLLM_API_KEY to a key of your choosing, which the server reads too, and start it with
  #   vllm serve Qwen/Qwen3-8B --reasoning-parser qwen3 --enable-auto-tool-choice --tool-call-parser hermes
  # Without the last two flags, give the model tools: false.
  vllm:
    runner: api
    base_url: http://localhost:8000/v1
    api_key: {env: VLLM_API_KEY}
    compat: {thinkingFormat: qwen-chat-template, supportsJsonSchema: true}
    concurrency: 32
    models:
      # Its template knows only on and off.
      - {id: Qwen/Qwen3-8B, reasoning: true, context_window: 32768, max_tokens: 8192}

  # Claude Code on this machine, with your own login.
  claude-cli:
    runner: claude-cli
    concurrency: 2
    models: [{id: haiku}, {id: sonnet}, {id: opus}]
