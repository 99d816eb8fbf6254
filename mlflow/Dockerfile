FROM python:3.14-slim
RUN pip install --no-cache-dir "mlflow[auth]==3.19.0" boto3 psycopg2-binary \
    && useradd --create-home mlflow \
    && install -d -o mlflow /state
COPY serve.sh auth.ini /opt/mlflow/
USER mlflow
ENTRYPOINT ["sh", "/opt/mlflow/serve.sh", "/state", "--host", "0.0.0.0"]
