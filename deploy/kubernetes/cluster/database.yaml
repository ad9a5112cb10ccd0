apiVersion: v1
kind: Service
metadata:
  name: ternd-database
spec:
  selector: {app.kubernetes.io/name: ternd-database}
  ports:
    - {name: postgresql, port: 5432}
---
# One pod is enough: while it is away, the replicas go on serving and keep their rows.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ternd-database
spec:
  serviceName: ternd-database
  selector:
    matchLabels: {app.kubernetes.io/name: ternd-database}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ternd-database}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999  # the image's postgres
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: ternd}
            - {name: POSTGRES_PASSWORD_FILE, value: /run/database/password}
            # PostgreSQL needs an empty folder that it owns, which the top of a volume is not.
            - {name: PGDATA, value: /var/lib/postgresql/data/17}
          ports:
            - {name: postgresql, containerPort: 5432}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, ternd]}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: password, mountPath: /run/database, readOnly: true}
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: password, secret: {secretName: ternd-database}}
        - {name: sockets, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ternd-database
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ternd-database}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ternd}
      ports: [{port: 5432}]
