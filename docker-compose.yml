# docker compose up --build                    Redis, a worker for all models, and the dashboard (its link is in the log)
# docker compose up --build --scale worker=3   more workers
# docker compose --profile teacher up --build  also a language model on the review queue (see docs/teachers.md)
name: streamclf

x-streamclf: &streamclf
  build:
    context: .
    args:
      EXTRAS: ${STREAMCLF_ENCODER:+[encoder]}
  pull_policy: build # Even without --build, never run an image of older code or without the encoder.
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
      STREAMCLF_MODEL: "*"
      STREAMCLF_ENCODER: ${STREAMCLF_ENCODER:-}
    # The folder is empty in the image. Docker copies any content to a new volume, and several workers would race to.
    volumes: ["encoders:/cache/huggingface"]
    healthcheck:
      test: [CMD, streamclf, status, --check]
      interval: 15s
      timeout: 10s
      start_period: 2m
    stop_grace_period: 30s

  web:
    <<: *streamclf
    command: [serve, --host, 0.0.0.0, --port, "${WEB_PORT:-8000}"] # The same port as outside, for the link.
    environment:
      STREAMCLF_REDIS_URL: redis://redis:6379
      STREAMCLF_MODEL: ${STREAMCLF_MODEL:-default}
      STREAMCLF_TOKEN: ${STREAMCLF_TOKEN:-}
    ports: ["127.0.0.1:${WEB_PORT:-8000}:${WEB_PORT:-8000}"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:${WEB_PORT:-8000}/healthz')"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  teacher:
    <<: *streamclf
    profiles: [teacher]
    build: {context: ., args: {EXTRAS: "[llm]"}}
    command: [teacher, --llm-url, "${STREAMCLF_LLM_URL:-}", --llm, "${STREAMCLF_LLM:-}"]
    environment:
      STREAMCLF_REDIS_URL: redis://redis:6379
      STREAMCLF_MODEL: ${STREAMCLF_MODEL:-default}
      STREAMCLF_LLM_KEY: ${STREAMCLF_LLM_KEY:-}
      STREAMCLF_PER_DAY: ${STREAMCLF_PER_DAY:-}
      STREAMCLF_AT_ONCE: ${STREAMCLF_AT_ONCE:-}
    extra_hosts: ["host.docker.internal:host-gateway"] # For a language model on this machine.
    stop_grace_period: 70s # A call may take a minute.

volumes:
  redis-data:
  encoders:
