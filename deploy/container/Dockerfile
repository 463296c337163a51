# From the repository's root: docker build -f deploy/container/Dockerfile -t heatcast .
FROM python:3.11-slim-bookworm AS build
COPY pyproject.toml constraints.txt README.md /src/
COPY agent /src/agent
COPY trainer /src/trainer
COPY exported_models/default /src/exported_models/default
RUN pip install --no-cache-dir --prefix /install --constraint /src/constraints.txt /src

FROM python:3.11-slim-bookworm
COPY --from=build /install /usr/local
RUN useradd --uid 10001 heatcast && install -d -m 700 -o heatcast /var/lib/heatcast
USER 10001
ENV HEATCAST_CONFIG=/etc/heatcast/heatcast.toml HEATCAST_STATE_DIR=/var/lib/heatcast
VOLUME /var/lib/heatcast
HEALTHCHECK --interval=5m --timeout=1m CMD heatcast status || [ $? = 1 ]
ENTRYPOINT ["heatcast"]
CMD ["run"]
