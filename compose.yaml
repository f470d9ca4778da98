# smearflow in its production shape; docs/operations.md explains it. Ports are published on the loopback only.
# Set SMEARFLOW_PASSWORD first: at least 16 letters and digits. It is the password of all the servers here.
name: smearflow

x-python: &python
  image: smearflow
  build: .
  init: true
  restart: unless-stopped

x-s3-client: &s3-client
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: admin
  AWS_SECRET_ACCESS_KEY: ${SMEARFLOW_PASSWORD:?set SMEARFLOW_PASSWORD}

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: admin:${SMEARFLOW_PASSWORD}

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    command: postgres -c listen_addresses=0.0.0.0 -c port=5432
    environment:
      POSTGRES_PASSWORD: ${SMEARFLOW_PASSWORD}
    configs:
      - source: databases
        target: /docker-entrypoint-initdb.d/databases.sql
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: pg_isready --host=postgres --port=5432
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: weed
    # Only the S3 port asks for a password, so the others stay on the container's own loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.port=9333 -volume.port=8080 -filer.port=8888
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: admin
      AWS_SECRET_ACCESS_KEY: ${SMEARFLOW_PASSWORD}
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data

  bucket:
    <<: *python
    restart: on-failure  # until S3 is up
    command:
      - python
      - -c
      - import s3fs; s3 = s3fs.S3FileSystem(); s3.mkdirs("lab", exist_ok=True); s3.touch("lab/inbox/.keep")
    environment: *s3-client
    depends_on:
      - s3

  prefect:
    <<: *python
    command: prefect server start --host=0.0.0.0 --port=4200 --analytics-off
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://postgres:${SMEARFLOW_PASSWORD}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${SMEARFLOW_PASSWORD}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60

  mlflow:
    <<: *python
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=1 --app-name=basic-auth
      --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000 --artifacts-destination=s3://lab/mlflow
    environment:
      <<: *s3-client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://postgres:${SMEARFLOW_PASSWORD}@postgres:5432/mlflow
      MLFLOW_AUTH_ADMIN_PASSWORD: ${SMEARFLOW_PASSWORD}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SMEARFLOW_PASSWORD}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:5000:5000
    volumes:
      - mlflow:/data  # its accounts
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 60

  # Dask asks for no password, so it is not published, and has no web pages.
  scheduler:
    <<: *python
    command: dask scheduler --host=0.0.0.0 --port=8786 --no-dashboard --dashboard-address=127.0.0.1:0
    environment:
      DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES: "0"  # smearflow finds the image that kills a worker
      DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: "[]"

  worker:
    <<: *python
    command: >-
      dask worker tcp://scheduler:8786 --host=0.0.0.0 --nthreads=1 --preload=smearflow.tasks.preload
      --no-dashboard --dashboard-address=127.0.0.1:0
    environment:
      <<: [*s3-client, *prefect-client]
      DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: "[]"
      OMP_NUM_THREADS: "1"
    deploy:
      replicas: 2
    depends_on:
      - scheduler

  serve:
    <<: *python
    # S3 sends no events, so the inbox is listed every five seconds.
    command: >-
      smearflow serve --watch=s3://lab/inbox --cron="*/5 * * * * *" --scheduler=tcp://scheduler:8786
      --host=0.0.0.0 --port=8765 --health-port=8766
    environment:
      <<: [*s3-client, *prefect-client]
      SMEARFLOW_STORE: s3://lab/store
      SMEARFLOW_NOTIFY: ${SMEARFLOW_NOTIFY:-}
      PREFECT_UI_URL: http://127.0.0.1:4200
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${SMEARFLOW_PASSWORD}
    ports:
      - 127.0.0.1:8765:8765
      - 127.0.0.1:8766:8766
    depends_on:
      bucket: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      worker: {condition: service_started}

configs:
  databases:
    content: |
      CREATE DATABASE prefect;
      CREATE DATABASE mlflow;

volumes:
  postgres:
  s3:
  mlflow:
