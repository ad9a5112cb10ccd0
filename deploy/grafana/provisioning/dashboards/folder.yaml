apiVersion: 1
providers:
  - name: ternd
    options: {path: /etc/grafana/dashboards}
