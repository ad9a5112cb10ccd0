global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ternd
    static_configs:
      - targets: ["ternd:9090"]  # each server's metrics.port
