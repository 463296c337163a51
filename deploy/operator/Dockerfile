# The operator's service. compose.yaml builds it from the repository's root.
FROM python:3.11-slim-bookworm AS build
COPY pyproject.toml constraints.txt README.md /src/
COPY agent /src/agent
COPY trainer /src/trainer
COPY exported_models/default /src/exported_models/default
RUN pip install --no-cache-dir --prefix /install --constraint /src/constraints.txt '/src[operator]'

FROM python:3.11-slim-bookworm
COPY --from=build /install /usr/local
RUN useradd --uid 10001 heatcast
USER 10001
WORKDIR /etc/heatcast
HEALTHCHECK --interval=1m --start-period=2m \
    CMD ["python", "-c", "import os, sys, urllib3; \
sys.exit(urllib3.request('GET', 'http://127.0.0.1:8080/healthz', \
headers={'Authorization': 'Bearer ' + os.environ.get('HEATCAST_TOKEN', '')}).status != 200)"]
ENTRYPOINT ["heatcast"]
CMD ["service"]
