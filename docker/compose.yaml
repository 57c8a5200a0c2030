# mkdir -p runs && export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
# docker compose -f docker/compose.yaml up --build --scale worker=4 --attach job --exit-code-from job
name: tunnelmap

x-node: &node
  image: tunnelmap
  pull_policy: never
  shm_size: 512m
  networks: [ray]
  environment: &ray
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random text}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
    entrypoint: [tini, --, sh, -c]
    command:
      - >-
        exec ray start --block --head --port=6379 --node-ip-address=$$(hostname -i)
        --num-cpus=0 --include-dashboard=false --object-store-memory=200000000
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/head/6379"]
      interval: 5s
      retries: 24

  worker:
    <<: *node
    entrypoint: [tini, --, sh, -c]
    command:
      - >-
        exec ray start --block --address=head:6379 --node-ip-address=$$(hostname -i)
        --num-cpus=${WORKER_CPUS:-2} --object-store-memory=200000000
    depends_on:
      head: {condition: service_healthy}

  job:
    <<: *node
    command: ["+grid=${GRID:-alpha}", "cluster.address=head:6379", "wandb.mode=${WANDB_MODE:-offline}"]
    user: ${JOB_USER:-1000:1000}
    # The job alone may reach the outside, for W&B.
    networks: [ray, default]
    environment:
      <<: *ray
      WANDB_API_KEY:
    volumes: [../runs:/runs]
    depends_on:
      head: {condition: service_healthy}
      worker: {condition: service_started}

networks:
  ray:
    internal: true
