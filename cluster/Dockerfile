# The image of every node, and of the MLflow server. From the repository's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/parfocal:0.2.0 .
# PyPI's torch brings its own CUDA libraries, so the host needs only the driver.
FROM python:3.14-slim

# Ray's launcher needs rsync and ssh, KubeRay's probes need wget, and lensfunpy needs GLib.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libglib2.0-0 openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/parfocal
COPY pyproject.toml README.md LICENSE ./
COPY parfocal parfocal
COPY spaces spaces
COPY trainables trainables
RUN pip install --no-cache-dir . psycopg2-binary

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray

ENV AWS_EC2_METADATA_V1_DISABLED=true \
    MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0
