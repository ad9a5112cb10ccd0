# A client stays with one balancer, since only that one knows where it moved a conversation to.
apiVersion: v1
kind: Service
metadata:
  name: ternd
spec:
  sessionAffinity: ClientIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ternd-balancer
spec:
  template:
    spec:
      containers:
        - name: haproxy
          args: [-f, /usr/local/etc/haproxy/conversations.cfg, -f, /usr/local/etc/haproxy/haproxy.cfg]
