# One image for every part of compose.yaml that runs Python: smearflow, Dask, Prefect and MLflow.
FROM python:3.14-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[server]" && rm -r /source \
    && useradd --create-home smearflow \
    && install -d -o smearflow -m 700 /data

USER smearflow
WORKDIR /data
ENV DO_NOT_TRACK=1
CMD ["smearflow", "--help"]
