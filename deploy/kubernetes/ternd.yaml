model:
  path: hf:prism-ml/Ternary-Bonsai-2-27B-gguf:PQ2_0

server:
  drain_timeout: 60  # the pods' terminationGracePeriodSeconds must be 30 more

metrics:
  port: 9090

engine:
  device: cuda

cache:
  host_memory: 8192  # MiB, within the pods' memory limit

log:
  format: json

# Nobody gets in until a tenant has a key: `ternd keygen NAME`.
tenants:
  - name: ops
    admin: true
    keys: []
