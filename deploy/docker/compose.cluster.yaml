# Goes on top of compose.yaml: a second replica, PostgreSQL for their usage and limits, and HAProxy
# on port 8080, which places conversations. It needs Compose 2.24, and tenants in settings/ternd.yaml.

x-replica: &replica
  environment:
    TERND_CLUSTER_DATABASE: postgresql://ternd@database/ternd
    TERND_CLUSTER_PASSWORD_FILE: /run/database/password
  volumes:
    - password:/run/database:ro
  # They need not wait for the database itself.
  depends_on:
    prepare: {condition: service_completed_successfully}

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # It keeps its volumes, so the usage that it recorded alone reaches the database too.
  ternd:
    <<: *replica
    ports: !reset []
    networks:
      default: {aliases: [ternd-0.replicas.internal]}

  ternd-1:
    <<: *replica
    ports: !reset []
    extends: {file: compose.yaml, service: ternd}
    networks:
      default: {aliases: [ternd-1.replicas.internal]}
    volumes:
      - password:/run/database:ro
      - state-1:/var/lib/ternd

  balancer:
    <<: *confined
    image: haproxy:3.0
    command: [-f, /usr/local/etc/haproxy/conversations.cfg, -f, /usr/local/etc/haproxy/haproxy.cfg]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      TERND_DOMAIN: replicas.internal
    volumes:
      - ../haproxy:/usr/local/etc/haproxy:ro
    depends_on: [ternd, ternd-1]
    stop_grace_period: 90s
    restart: unless-stopped

  database:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: ternd
      POSTGRES_PASSWORD_FILE: /run/database/password
    volumes:
      - password:/run/database:ro
      - database:/var/lib/postgresql/data
      - /var/run/postgresql  # a tmpfs would be root's
    tmpfs: [/tmp]
    depends_on:
      prepare: {condition: service_completed_successfully}
    restart: unless-stopped

  # Makes the database's password at the first start. It never leaves its volume.
  prepare:
    <<: *confined
    image: postgres:17
    network_mode: none
    entrypoint:
      - sh
      - -ec
      - |
        if ! grep -q '^[^#]*keys' /etc/ternd/ternd.yaml; then
          echo "settings/ternd.yaml needs tenants, or else each replica would make a key of its own"
          exit 1
        fi
        test -s /run/database/password || head -c 24 /dev/urandom | base64 >/run/database/password
    volumes:
      - ./settings:/etc/ternd:ro
      - password:/run/database

  prometheus:
    command: [--config.file=/etc/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.cluster.yml:/etc/prometheus.yml:ro

volumes:
  state-1:
  database:
  password:
