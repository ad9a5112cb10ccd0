apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ternd
spec:
  template:
    spec:
      containers:
        - name: ternd
          env:
            - {name: TERND_CLUSTER_DATABASE, value: "postgresql://ternd@ternd-database/ternd"}
            - {name: TERND_CLUSTER_PASSWORD_FILE, value: /run/database/password}
          volumeMounts:
            - {name: password, mountPath: /run/database, readOnly: true}
      volumes:
        - {name: password, secret: {secretName: ternd-database}}
