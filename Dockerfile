FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin planparity && cp target/release/planparity /planparity

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /planparity /usr/local/bin/
# The image has no Postgres, so DATABASE_URL must be set.
ENV PLANPARITY_LISTEN=0.0.0.0:8080
USER 65532:65532
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["planparity", "ready"]
ENTRYPOINT ["planparity"]
CMD ["serve"]
