# Qwen3.6-35B-A3B on a machine with 32 GB of RAM and no GPU. It suits a CPU, since a token reads
# only 3 of its 35 billion weights.
#
#   weights                                  20.6 GiB
#   cache                                     3.0 GiB
#   left for scratch space and the system     8.4 GiB
#
# The cache holds a state and a snapshot for each slot (16 x 64 MiB), and 65,536 tokens at 20 KiB
# (1.25 GiB) with room to spare.

model:
  path: hf:unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M
  name: qwen3.6-35b-a3b
  context: 65536

engine:
  device: cpu
  slots: 8

cache:
  type: f16
  memory: 3GiB
