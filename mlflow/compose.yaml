# serve.sh with PostgreSQL. Put the three secrets in .env beside this file, then run `docker compose up -d`.
services:
  mlflow:
    build: .
    restart: unless-stopped
    ports: ["127.0.0.1:5000:5000"]  # logins travel in clear, so reach it through a TLS proxy or an SSH tunnel
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@database/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      # Passed on if set: the host name and the address by which users reach the proxy.
      MLFLOW_SERVER_ALLOWED_HOSTS:
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:
    volumes: ["state:/state"]
    depends_on:
      database: {condition: service_healthy}
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username mlflow
      interval: 5s
      retries: 12
volumes:
  state:
  database:
