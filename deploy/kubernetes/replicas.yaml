# Gives each ready pod a name of its own, such as ternd-0.ternd-replicas.
apiVersion: v1
kind: Service
metadata:
  name: ternd-replicas
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: ternd}
  ports:
    - {name: http, port: 8080}
    - {name: metrics, port: 9090}
---
# The autoscaler sets the number of replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ternd
spec:
  serviceName: ternd-replicas
  podManagementPolicy: Parallel
  minReadySeconds: 15  # for the balancer to find a new pod before the next one drains
  selector:
    matchLabels: {app.kubernetes.io/name: ternd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ternd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      terminationGracePeriodSeconds: 90
      enableServiceLinks: false  # their variables would start with TERND_, like the settings
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: ternd
          image: ternd
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          # /health fails while the model downloads and loads, for which this allows an hour.
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          # It also fails during a drain, so this must outlast the grace period.
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ternd, readOnly: true}
            - {name: state, mountPath: /var/lib/ternd}
            - {name: downloads, mountPath: /var/cache/ternd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: ternd}}
        - {name: tmp, emptyDir: {}}
  # The ledger needs a block device: SQLite's WAL does not work over NFS.
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
    - metadata: {name: downloads}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ternd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ternd}
