# Hands these files to ../kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: ternd-balancer
    files:
      - haproxy.cfg
      - conversations.cfg
      - conversations.lua
      - gather.lua
      - json.lua
      - placement.lua
      - replicas.lua
      - request.lua
