# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../haproxy
  - replicas.yaml
  - balancer.yaml
  - autoscaler.yaml
# For usage and limits that the replicas share, make the secret that cluster/kustomization.yaml
# describes, and uncomment this.
# components: [cluster]
images:
  - name: ternd
    newName: registry.example.com/ternd  # where you pushed the image of cuda.Dockerfile
    newTag: cuda
# The map's name follows its content, so a change restarts the replicas one by one.
configMapGenerator:
  - name: ternd
    files: [ternd.yaml]
