# Needs a Prometheus that scrapes the pods, and prometheus-adapter to offer each pod's sum of this
# gauge as a custom metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ternd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: ternd}
  minReplicas: 2
  maxReplicas: 4  # haproxy.cfg has a line for each
  metrics:
    - type: Pods
      pods:
        metric: {name: ternd_num_requests_waiting}
        target: {type: AverageValue, averageValue: "4"}
  # Slowly, since a tenant that moves leaves its cache behind.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 180
      policies: [{type: Pods, value: 1, periodSeconds: 600}]
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{type: Pods, value: 1, periodSeconds: 1800}]
