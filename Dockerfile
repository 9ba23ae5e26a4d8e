FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends build-essential && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/pathfinder
ENV PATH=/opt/pathfinder/bin:$PATH PIP_NO_CACHE_DIR=1
# The CPU build is several GB smaller. The GPU profile names an index with CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /source/
RUN pip install --index-url "$TORCH_INDEX" --constraint /source/constraints.txt torch
COPY . /source
RUN pip install --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# docker-compose.yml creates Dask's certificate with openssl, which this image has through ca-certificates.
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 pathfinder && install -d -o pathfinder /projects /home/pathfinder/.cache
COPY --from=build /opt/pathfinder /opt/pathfinder
ENV PATH=/opt/pathfinder/bin:$PATH
USER 1000
WORKDIR /projects
EXPOSE 8000
CMD ["pathfinder", "--help"]
