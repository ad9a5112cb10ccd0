# Qwen3.6-35B-A3B on a GPU with 24 GB. The figures are computed: this has not run on one.
#
#   weights                                  20.6 GiB
#   cache                                     1.5 GiB
#   left for scratch space and the driver     1.9 GiB
#
# The cache holds a state and a snapshot for each slot (8 x 65 MiB), and 131,072 tokens at 5.1 KiB
# (0.64 GiB) with room to spare. If the card also drives a display, or keeps memory for error
# correction as an L4 or an A10 does, set cpu_expert_layers: each layer frees 0.45 GiB.

model:
  path: hf:unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M
  name: qwen3.6-35b-a3b
  context: 131072

engine:
  device: cuda
  gpu_layers: all
  slots: 4
  # cpu_expert_layers: 4

cache:
  type: turbo4
  memory: 1536MiB
  host_memory: 8192  # MiB of RAM for idle conversations
