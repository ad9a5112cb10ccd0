# docker build -f deploy/docker/cuda.Dockerfile -t ternd:cuda .
#
# CUDA's runtime is linked statically, and NVIDIA's container toolkit brings in the host's driver,
# so the final image needs nothing of NVIDIA's. CUDA 13 needs a driver of version 580 or later.

ARG CUDA_VERSION=13.0.1

FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS build
WORKDIR /src
COPY . .
RUN deploy/package.sh --cuda && sha256sum build/packages/*.deb >/package.sha256

FROM ubuntu:24.04
# Podman's cache does not look into a mount, so without this a rebuild would keep the old package.
COPY --from=build /package.sha256 /usr/share/ternd/
RUN --mount=from=build,source=/src/build/packages,target=/packages \
    apt-get update \
 && apt-get install --yes --no-install-recommends /packages/ternd_*.deb curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --no-log-init ternd \
 && install -d -o ternd -g ternd /var/lib/ternd /var/cache/ternd
# With no tenants, clients outside the container need the key in /var/lib/ternd/api-key.
ENV TERND_CONFIG=/etc/ternd/ternd.yaml \
    TERND_SERVER_HOST=0.0.0.0 \
    STATE_DIRECTORY=/var/lib/ternd \
    CACHE_DIRECTORY=/var/cache/ternd \
    CUDA_CACHE_PATH=/var/cache/ternd/cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
VOLUME ["/var/lib/ternd", "/var/cache/ternd"]
EXPOSE 8080
# The first start downloads the model.
HEALTHCHECK --start-period=1h CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/health"]
ENTRYPOINT ["ternd"]
CMD ["serve"]
