# A study's servers and workers on one machine. docs/several-machines.md says how to use it.
name: bdx

x-bdx: &bdx
  build:
    context: .
    args:
      TORCH_INDEX: https://download.pytorch.org/whl/cpu
  init: true
  environment:
    BDX_DATABASE: postgresql://bdx@postgres:5432/bdx
    PGPASSWORD: &postgres-password ${BDX_POSTGRES_PASSWORD:?set it in .env, as docs/several-machines.md shows}
    BDX_BROKER: redis://:${BDX_REDIS_PASSWORD:?set it in .env, as docs/several-machines.md shows}@redis:6379/0

x-worker: &worker
  <<: *bdx
  restart: unless-stopped
  volumes:
    - cache:/cache
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: bdx
      POSTGRES_PASSWORD: *postgres-password
    ports:
      - ${BDX_LISTEN:-127.0.0.1}:${BDX_POSTGRES_PORT:-5432}:5432
    volumes:
      - study:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets the database up listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bdx]
      interval: 5s
      retries: 20

  redis:
    image: redis:7
    user: redis
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${BDX_REDIS_PASSWORD:?set it in .env, as docs/several-machines.md shows}
    # The password comes through standard input, so that `ps` doesn't show it. Redis needs no persistence.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        port 6379
        requirepass "$$REDISCLI_AUTH"
        save ""
        END
    ports:
      - ${BDX_LISTEN:-127.0.0.1}:${BDX_REDIS_PORT:-6379}:6379
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      retries: 20

  migrate:
    <<: *bdx
    command: [db, upgrade]
    depends_on:
      postgres:
        condition: service_healthy

  worker:
    <<: *worker
    command: [worker, --device, cpu, --trainers, "1"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
    command: [worker]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  study:
  cache:
