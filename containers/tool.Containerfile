# One tool: methcensus and the tool's launcher, on the packages that it imports.
ARG BASE
ARG KERNELS
FROM ${KERNELS} AS kernels
FROM ${BASE}

ARG TOOL
COPY --from=kernels /opt/methcensus /opt/methcensus
COPY ${TOOL} /usr/local/bin/
