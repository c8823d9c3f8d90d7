# docker compose up                    Redis, one worker and the dashboard (its link is in the log)
# docker compose up --scale worker=3   more workers
name: streamclf

x-streamclf: &streamclf
  build:
    context: .
    args:
      EXTRAS: ${STREAMCLF_ENCODER:+[encoder]}
  init: true
  cap_drop: [ALL]
  restart: unless-stopped
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    image: redis:8.8-alpine
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --save, "",
              --maxmemory, 2gb, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis-data:/data"]
    healthcheck:
      # redis-cli exits with 0 even when Redis replies with an error.
      test: [CMD-SHELL, "redis-cli ping | grep -qx PONG"]
      interval: 2s
      timeout: 2s
      retries: 60
    restart: unless-stopped

  worker:
    <<: *streamclf
    command: [worker]
    environment:
      STREAMCLF_REDIS_URL: redis://redis:6379
      STREAMCLF_MODEL: ${STREAMCLF_MODEL:-default}
      STREAMCLF_ENCODER: ${STREAMCLF_ENCODER:-}
    # Downloaded encoders, and kernels compiled again for a CPU other than the build's.
    volumes: ["cache:/cache"]
    healthcheck:
      test: [CMD, streamclf, status, --check]
      interval: 15s
      timeout: 10s
      start_period: 2m
    stop_grace_period: 30s

  web:
    <<: *streamclf
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      STREAMCLF_REDIS_URL: redis://redis:6379
      STREAMCLF_MODEL: ${STREAMCLF_MODEL:-default}
      STREAMCLF_TOKEN: ${STREAMCLF_TOKEN:-}
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      timeout: 10s
      start_period: 30s

volumes:
  redis-data:
  cache:
