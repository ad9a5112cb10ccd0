# Adds PostgreSQL, through which the replicas share usage and limits, and has the balancers place
# conversations in place of tenants. It needs a password, made once in the same namespace:
#
#   openssl rand -hex 24 | kubectl create secret generic ternd-database --from-file=password=/dev/stdin
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - database.yaml
patches:
  - path: replicas.yaml
  - path: balancer.yaml
