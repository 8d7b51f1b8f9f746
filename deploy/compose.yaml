# A cluster on one machine: MinIO with the example tables, a coordinator and three workers.
#
#   docker compose -f deploy/compose.yaml run --rm --use-aliases coordinator
#   docker compose -f deploy/compose.yaml down --volumes
#
# No port is published. The default secrets are only for trying it out.
name: shardiff

x-shardiff: &shardiff
  image: shardiff:local
  pull_policy: never
  build:
    context: ..
    dockerfile: deploy/Containerfile
  read_only: true
  volumes: [/tmp]
  cap_drop: [ALL]
  environment:
    SHARDIFF_TOKEN: ${SHARDIFF_TOKEN:-only-for-trying-it-out}
    AWS_ACCESS_KEY_ID: &user shardiff
    AWS_SECRET_ACCESS_KEY: &password ${MINIO_PASSWORD:-only-for-trying-it-out}
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ALLOW_HTTP: "true"

x-minio: &minio
  image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
  environment:
    MINIO_ROOT_USER: *user
    MINIO_ROOT_PASSWORD: *password

services:
  minio:
    <<: *minio
    command: [server, /data]

  tables:
    <<: *minio
    depends_on: [minio]
    volumes: ["../examples:/examples:ro"]
    entrypoint:
      - sh
      - -ec
      - |
        until mc alias set store http://minio:9000 "$$MINIO_ROOT_USER" "$$MINIO_ROOT_PASSWORD"; do sleep 1; done
        mc mb --ignore-existing store/tables store/staging
        mc cp --recursive /examples/ store/tables/

  worker:
    <<: *shardiff
    command: [worker, --coordinator, "http://coordinator:7311"]
    deploy:
      replicas: 3
      resources:
        limits: {cpus: "1", memory: 1G}

  coordinator:
    <<: *shardiff
    depends_on:
      tables: {condition: service_completed_successfully}
      worker: {condition: service_started}
    command:
      - coordinator
      - ${SOURCE:-s3://tables/before.csv}
      - ${TARGET:-s3://tables/after.csv}
      - --key=${KEY:-order_id}
      - --listen=0.0.0.0:7311
      - --staging=s3://staging
