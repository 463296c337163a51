# The Home Assistant add-on, which the Supervisor builds. A plain gateway's is in deploy/container.
# Debian, because onnxruntime has no wheels for the Alpine of Home Assistant's own base images.
FROM python:3.11-slim-bookworm AS build
COPY pyproject.toml constraints.txt README.md /src/
COPY agent /src/agent
COPY trainer /src/trainer
COPY exported_models/default /src/exported_models/default
RUN pip install --no-cache-dir --prefix /install --constraint /src/constraints.txt /src
# The image goes into each of Home Assistant's backups, so what the add-on never loads is left out.
RUN cd /install/lib/python3.11/site-packages \
    && rm -rf heatcast_trainer numpy/f2py onnxruntime/capi/libonnxruntime.so* \
        onnxruntime/quantization onnxruntime/tools onnxruntime/transformers \
    && find numpy -type d -name tests -prune -exec rm -rf {} +

FROM python:3.11-slim-bookworm
ARG BUILD_VERSION
ARG BUILD_ARCH
LABEL io.hass.type="app" io.hass.version="${BUILD_VERSION}" io.hass.arch="${BUILD_ARCH}"
COPY --from=build /install /usr/local
# It stays root, as only root may read the options that the Supervisor writes.
CMD ["python", "-m", "heatcast.gateway.addon", "--supervisor", "http://supervisor", "--data", "/data", "--ssl", "/ssl"]
