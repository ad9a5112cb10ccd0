# ternd serve --config config/ternd.example.yaml
#
# A flag beats a TERND_* variable, which beats this file. Every key is optional, and one with no
# value keeps its default. Relative paths start at this file's folder. docs/configuration.md lists
# the keys, and `ternd check-config --config FILE` checks a file.

model:
  path: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0  # or a GGUF file
  name: smollm2  # in replies; a request may name any model
  context: 0  # tokens in the longest request; 0 takes the model's own, or as many as fit
  # cache_dir: /var/cache/ternd
  # chat_template_file: chat.jinja
  # chat_template_kwargs: {enable_thinking: false}

# Several models go in a list, in place of `path` and `name` above. Each entry takes the keys of
# `model`, and its own engine, cache, speculation, sampling and reasoning.
# models:
#   - {name: chat, path: chat.gguf, aliases: ["claude-*"], default: true}
#   - {name: embed, path: "hf:sentence-transformers/all-MiniLM-L6-v2:F16"}
#   - {name: big, path: big.gguf, load: on_demand, idle_unload: 600}
# models_dir: models  # offers each GGUF file in it, on demand

reasoning:
  mode: auto  # on or off; a request beats these three
  # effort: low
  # budget: 2048  # tokens

server:
  host: 127.0.0.1  # with no tenants, other machines need a key that ternd makes; see the log
  port: 8080
  # open: true  # with no tenants, other machines need no key either
  # allowed_hosts: [llm.example.com]  # names for requests that have no key
  # cors_origins: [https://chat.example.com]  # web pages that may call the API
  # state_dir: /var/lib/ternd  # for the usage ledger

# For replicas that share usage and limits; see docs/replicas.md.
cluster:
  # database: postgresql://ternd@db.example.com/ternd  # the password is in PGPASSWORD or password_file

# With none, loopback needs no key. `ternd keygen NAME` makes a key and its hash, and SIGHUP reloads
# this list. docs/tenants.md has the rest.
tenants:
  # - name: research
  #   keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]
  #   weight: 2  # its share of a busy engine
  #   admin: true  # reads /metrics and everyone's usage
  #   limits:
  #     requests_per_minute: 60
  #     tokens_per_minute: 200000
  #     tokens_per_day: 5000000
  #     concurrent_requests: 8
  #     max_tokens: 4096  # in one reply
  #   models: [smollm2]  # the default is all
  # - name: open-webui
  #   keys: ["sha256:1111111111111111111111111111111111111111111111111111111111111111"]
  #   user_header: X-OpenWebUI-User-Email  # names the person behind each request

metrics:
  # port: 9090  # /metrics without a key
  # also_as: [vllm, llamacpp]

engine:
  device: auto
  threads: 0  # 0 takes the physical cores
  slots: 8  # sequences in one step; further requests wait
  # reserve_memory: 2GiB
  # expert_cache: 6GiB  # for a model whose experts do not fit on the GPU; read docs/expert-cache.md

# One pool of keys and values for all slots. It takes RAM only as it is used.
cache:
  type: f16  # q8_0 holds nearly twice the tokens
  # memory: 4GiB
  # tokens: 32768
  # disk: 50GB  # keeps conversations across restarts; read docs/disk-cache.md, since it stores them
  # disk_max_age: 7d

# Tokens are guessed cheaply and then verified, which changes the speed and never the answer.
speculation:
  type: auto  # or none, ngram, draft, mtp, dflash
  # draft_model: hf:HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
  # min_tokens: 0
  # max_tokens: 31
  # history: 16MiB  # of recent replies, from which lookup drafts

# A request beats these, and they beat the model's own.
sampling:
  # temperature: 0.8
  # top_k: 40
  # top_p: 0.95
  # min_p: 0.05
  # repeat_penalty: 1
  # presence_penalty: 0
  # frequency_penalty: 0

log:
  level: info
  format: text  # or json
