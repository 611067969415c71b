# Kafka, Redis and one service per role, on one machine:
#
#   docker compose up --detach --scale assign=2 --scale score=2
#
# To deliver the alerts as well:
#
#   RAREPATH_TO=URL docker compose --profile forward up --detach
#
# The console is at the address that `docker compose logs console` shows.
#
# The host reaches Kafka at 127.0.0.1:9092 and Redis at 127.0.0.1:6379. Neither asks for a
# password, so add TLS and credentials before publishing them any further.
name: rarepath

x-rarepath: &rarepath
  build:
    context: .
    dockerfile: infra/Dockerfile
  environment: &environment
    RAREPATH_KAFKA: kafka:19092
    RAREPATH_REDIS: redis://redis:6379/0
    RAREPATH_METRICS_PORT: "9464"
    # For a Prometheus on this network. The port is not published.
    RAREPATH_METRICS_HOST: 0.0.0.0
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *rarepath
  depends_on:
    init:
      condition: service_completed_successfully
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/healthz", timeout=4)
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.0
    # One KAFKA_ variable drops all of the image's defaults, so this list is complete.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:7.4
    command: [redis-server, /etc/redis.conf]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data", "./infra/redis.conf:/etc/redis.conf:ro"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 30s

  init:
    <<: *rarepath
    command: [init]
    depends_on:
      kafka:
        condition: service_healthy
      redis:
        condition: service_healthy
    restart: "no"

  assign:
    <<: *worker
    command: [run, --role, assign]

  update:
    <<: *worker
    command: [run, --role, update]

  score:
    <<: *worker
    command: [run, --role, score]

  forward:
    <<: *worker
    profiles: [forward]
    command: [forward]
    environment:
      <<: *environment
      RAREPATH_TO: ${RAREPATH_TO:-}
      RAREPATH_MIN_LEVEL: ${RAREPATH_MIN_LEVEL:-low}

  history:
    <<: *worker
    command: [history, /home/rarepath/history]
    volumes: ["history:/home/rarepath/history"]
    healthcheck:
      test: [CMD, test, -f, /home/rarepath/history/history.json]
      interval: 5s
      start_period: 60s

  # On the host's own network it listens on loopback, where its token needs no TLS.
  console:
    <<: *rarepath
    command: [serve, --live, --history, /home/rarepath/history]
    network_mode: host
    environment:
      RAREPATH_KAFKA: 127.0.0.1:9092
      RAREPATH_REDIS: redis://127.0.0.1:6379/0
      RAREPATH_CONSOLE_TOKEN: # if it is not set, each start makes a new one
    volumes: ["history:/home/rarepath/history"]
    depends_on:
      history:
        condition: service_healthy
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8765), 4)"]
      interval: 10s
      timeout: 5s
      start_period: 60s

volumes:
  history:
  kafka:
  redis:
