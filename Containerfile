# docker build --file Containerfile --tag localhost/witness .
#
# `make image` needs no base image: it lays out the same files itself, and gives them as the stage "files".
ARG BASE=debian:12

FROM $BASE AS build
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends make
WORKDIR /source
COPY . .
RUN make image-files

FROM scratch AS files
COPY --from=build /source/build/image/native/ /

FROM scratch
COPY --from=files / /
LABEL org.opencontainers.image.title="Witness" \
      org.opencontainers.image.description="Tells what changed inside a process between two deploys"
USER 65532:65532
ENV PATH=/usr/bin:/bin RUNNER_IDENTITY_DIR=/var/lib/witness/agent
ENTRYPOINT ["/usr/bin/witness"]
CMD ["run"]
