# Hands haproxy.cfg to ../kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: ternd-balancer
    files: [haproxy.cfg]
