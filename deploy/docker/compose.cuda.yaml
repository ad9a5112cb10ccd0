# Goes on top of compose.yaml. The host needs NVIDIA's driver and container toolkit.

services:
  ternd:
    build:
      dockerfile: deploy/docker/cuda.Dockerfile
    environment:
      TERND_ENGINE_DEVICE: cuda
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
