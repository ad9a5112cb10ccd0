# For compose.cluster.yaml, in place of ../prometheus/prometheus.yml.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [/etc/prometheus/alerts.yml]
scrape_configs:
  - job_name: ternd
    static_configs:
      - targets: ["ternd:9090", "ternd-1:9090"]
