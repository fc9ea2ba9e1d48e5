# `obagent collector` and `obagent console`, for a ClickHouse server. Build from the repository's root.
FROM python:3.11.14-slim-trixie AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/obagent \
    && /opt/obagent/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgresql]"

FROM base
COPY --from=build /opt/obagent /opt/obagent
ENV PATH=/opt/obagent/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp OBAGENT_HOME=/var/lib/obagent
# The metadata database. A new volume takes its owner from this folder.
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/obagent
VOLUME /var/lib/obagent
USER 10001:10001
ENTRYPOINT ["obagent"]
