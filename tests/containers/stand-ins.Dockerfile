# In place of the official images, so that the tests need no registry: Debian 13's build of each program,
# with the user, paths and command that the official image documents.

FROM localhost/bookworm AS compiler
RUN apt-get update && apt-get install --yes --no-install-recommends ccache && rm -r /var/lib/apt/lists/*
# With the flags of the release stage, so that ccache finds what that compiled.
RUN echo 'set(TERND_WERROR ON CACHE BOOL "")' >/flags.cmake
ENV CCACHE_DIR=/ccache CCACHE_MAXSIZE=0 CMAKE_TOOLCHAIN_FILE=/flags.cmake

FROM localhost/trixie AS haproxy
RUN apt-get update && apt-get install --yes --no-install-recommends haproxy
USER 99:99
STOPSIGNAL SIGUSR1
ENTRYPOINT ["haproxy", "-W", "-db"]
CMD ["-f", "/usr/local/etc/haproxy/haproxy.cfg"]

FROM localhost/trixie AS postgres
RUN groupadd --gid 999 postgres && useradd --system --uid 999 --gid 999 postgres \
 && mkdir -p /etc/postgresql-common/createcluster.d \
 && echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.d/none.conf \
 && apt-get update && apt-get install --yes --no-install-recommends postgresql-17 \
 && install -d -m 1777 -o postgres -g postgres /var/lib/postgresql/data /var/run/postgresql
ENV PATH=$PATH:/usr/lib/postgresql/17/bin PGDATA=/var/lib/postgresql/data
COPY start_postgres.sh /usr/local/bin/
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
ENTRYPOINT ["start_postgres.sh"]

FROM localhost/trixie AS prometheus
RUN apt-get update && apt-get install --yes --no-install-recommends prometheus \
 && install -d -o nobody /prometheus
USER nobody
WORKDIR /prometheus
ENTRYPOINT ["prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
