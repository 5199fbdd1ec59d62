# From the top of the checkout: docker build -f deploy/Dockerfile -t graphkiln .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY deploy/install-packages deploy/
RUN deploy/install-packages build
COPY . .
RUN make install CFLAGS=-O2 LDFLAGS=-s DESTDIR=/staged

FROM ${BASE}
COPY deploy/install-packages /tmp/
RUN /tmp/install-packages runtime \
    && apt-get clean && rm -rf /tmp/install-packages /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data graphkiln \
    && install -d -o graphkiln -g graphkiln -m 700 /data
COPY --from=build /staged/usr/local/bin/graphkiln /usr/local/bin/

# It writes nowhere but /data, so the root may be read-only. At this address it needs a token.
ENV GRAPHKILN_LISTEN=0.0.0.0:8470 GRAPHKILN_DB=/data/graphkiln.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
    CMD curl --fail --silent --insecure --noproxy '*' \
        "http${GRAPHKILN_TLS_CERT:+s}://127.0.0.1:${GRAPHKILN_LISTEN##*:}/healthz"
ENTRYPOINT ["graphkiln"]
CMD ["serve"]
