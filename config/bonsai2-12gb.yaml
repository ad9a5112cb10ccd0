# Ternary Bonsai 2 27B on a GPU with 12 GB. The figures are computed: this has not run on one.
#
#   weights                                   6.7 GiB
#   cache                                     3.5 GiB
#   left for scratch space and the driver     1.8 GiB
#
# The cache holds a state and a snapshot for each slot (8 x 151 MiB), and 131,072 tokens at 16 KiB
# (2.0 GiB), which the slots share. With f16, the same room holds a quarter of the tokens.

model:
  path: hf:prism-ml/Ternary-Bonsai-2-27B-gguf:PQ2_0
  name: bonsai-2-27b
  context: 131072

engine:
  device: cuda
  gpu_layers: all
  slots: 4

cache:
  type: turbo4
  memory: 3584MiB
  host_memory: 8192  # MiB of RAM for idle conversations
