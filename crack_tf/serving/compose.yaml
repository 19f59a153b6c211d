# Serves the newest version in this directory: docker compose up --wait
# Requires Docker Compose 2.23.1 or later. `crack-tf export` never overwrites this file.
name: "@PROJECT_NAME@"

services:
  serving:
    image: tensorflow/serving:${TF_SERVING_TAG:-latest}
    restart: unless-stopped
    environment:
      MODEL_NAME: "@MODEL_NAME@"
    command:
      # A large network can exceed the default of 30 s on a large image.
      - --rest_api_timeout_in_ms=600000
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.txt
      - --monitoring_config_file=/config/monitoring.txt
    # The server has no authentication, so it is published on the loopback interface only.
    ports:
      - 127.0.0.1:${GRPC_PORT:-8500}:8500
      - 127.0.0.1:${REST_PORT:-8501}:8501
    volumes:
      - type: bind
        source: .
        target: /models/@MODEL_NAME@
        read_only: true
    configs:
      - source: batching
        target: /config/batching.txt
      - source: monitoring
        target: /config/monitoring.txt
    healthcheck:
      # A version is AVAILABLE once it is warmed up. Bash is used so that curl is not required.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8501
          && printf 'GET /v1/models/@MODEL_NAME@ HTTP/1.0\r\n\r\n' >&3
          && grep -q '"AVAILABLE"' <&3
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 5m

configs:
  batching:
    # num_batch_threads limits the number of images in progress, and therefore memory.
    content: |
      max_batch_size { value: 8 }
      batch_timeout_micros { value: 2000 }
      num_batch_threads { value: 2 }
      max_enqueued_batches { value: 64 }
  monitoring:
    content: |
      prometheus_config { enable: true path: "/metrics" }
