# A Kafka broker and a writer, reachable from this machine only. The log is kafka://127.0.0.1:9092/cluster.
services:
  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    ports:
      - "127.0.0.1:9092:9092"
    volumes:
      - kafka-data:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic made by accident would keep its records for only seven days.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A lone broker has no replica to recover from, so it syncs each write to disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-broker-api-versions.sh", "--bootstrap-server", "127.0.0.1:9092"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  writer:
    build: .
    # `docker compose kill -s HUP` marks a container as stopped by hand, and unless-stopped would then leave it down.
    restart: always
    depends_on:
      kafka:
        condition: service_healthy
    # As a standby it writes whenever nobody else does. A plain writer that was replaced would restart and fence back.
    command:
      - serve
      - kafka://kafka:19092/cluster
      - --standby
      - --config=/etc/schedlog/queues.yaml
      - --metrics=0.0.0.0:9464
    ports:
      - "127.0.0.1:9464:9464"
    volumes:
      - writer-data:/var/lib/schedlog
      # The folder, since a mounted file goes stale when an editor replaces it.
      - ./examples:/etc/schedlog:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  kafka-data:
  writer-data:
