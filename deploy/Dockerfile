# `obagent collector` and `obagent console`, for a ClickHouse server. Build from the repository's root.
FROM python:3.11.14-slim-trixie AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/obagent \
    && /opt/obagent/bin/pip install --no-cache-dir --constraint constraints.txt ".[server]"

FROM base
COPY --from=build /opt/obagent /opt/obagent
ENV PATH=/opt/obagent/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp
USER 10001:10001
ENTRYPOINT ["obagent"]
