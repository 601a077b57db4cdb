# From the top of the repository: docker build -f deploy/image/Dockerfile -t regiond:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked
RUN deploy/image/assemble-root target/release/regiond /runtime

FROM scratch
COPY --from=build /runtime /
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/regiond"]
