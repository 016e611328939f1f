FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 stepwell \
    && install --directory --owner stepwell --mode 700 /data \
    && install --directory /plans
COPY --from=build /source/target/release/stepwell /usr/local/bin/stepwell
USER 10001
ENV STEPWELL_STORE=/data/store STEPWELL_CACHE_DIR=/data/cache
VOLUME /data
WORKDIR /plans
EXPOSE 7411
ENTRYPOINT ["stepwell"]
CMD ["serve", "--listen", "0.0.0.0:7411", "--plans", "/plans"]
