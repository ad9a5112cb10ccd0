# What clients call: http://ternd:8080
apiVersion: v1
kind: Service
metadata:
  name: ternd
spec:
  selector: {app.kubernetes.io/name: ternd-balancer}
  ports:
    - {name: http, port: 8080}
---
# The balancers share no state: each finds a tenant's replica from its key.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ternd-balancer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ternd-balancer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ternd-balancer}
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99  # the image's haproxy
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:3.0
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: TERND_DOMAIN
              value: ternd-replicas.$(NAMESPACE).svc.cluster.local
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          readinessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 5  # for it to find the replicas
          # It goes on accepting until the Service has dropped it, and then finishes its streams.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - {name: settings, configMap: {name: ternd-balancer}}
