# POSTGRES_PASSWORD=... BUCKET=... docker compose -f cluster/compose.yaml up --detach
# MLflow on PostgreSQL, with its artifacts in S3. MLflow has no login, so it listens on loopback
# unless MLFLOW_BIND names this host's address on the cluster's private network.
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD.}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username=mlflow]
      interval: 5s
      retries: 20

  mlflow:
    build: {context: .., dockerfile: cluster/Dockerfile}
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    command:
      - mlflow
      - server
      - --host=0.0.0.0 # Of the container. `ports` says who can reach it.
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://${BUCKET:?Set BUCKET.}/mlflow
      # MLflow answers 403 to any other name, while /health still passes.
      - --allowed-hosts=${MLFLOW_HOSTS:-mlflow:5000,localhost:5000,127.0.0.1:5000}
    environment: # A name with no value is passed on from the host, if it is set there.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD.}
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    ports:
      - ${MLFLOW_BIND:-127.0.0.1}:5000:5000

volumes:
  database:
