# ternd on port 8080, and Grafana on 3000, both for this machine only. In this folder:
#
#   GRAFANA_PASSWORD=... docker compose up --build
#   GRAFANA_PASSWORD=... docker compose -f compose.yaml -f compose.cuda.yaml up --build
#   GRAFANA_PASSWORD=... docker compose -f compose.yaml -f compose.cluster.yaml up --build
#   docker compose exec ternd cat /var/lib/ternd/api-key    # the key, until you add tenants

name: ternd

services:
  ternd:
    build:
      context: ../..
      dockerfile: deploy/docker/cpu.Dockerfile
    ports: ["127.0.0.1:8080:8080"]
    environment:
      TERND_METRICS_PORT: "9090"
    volumes:
      # The folder, since a mounted file would keep its old content once an editor replaced it.
      - ./settings:/etc/ternd:ro
      - state:/var/lib/ternd
      - downloads:/var/cache/ternd
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 90s  # server.drain_timeout, and time to exit
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ternd.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  state:
  downloads:
  prometheus:
  grafana:
