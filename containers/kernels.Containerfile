# methcensus itself, with bytecode and every kernel compiled. Each tool's image copies it from here.
ARG BASE
FROM ${BASE}

COPY package /opt/methcensus
COPY kernels.py /
# The mount keeps kernels between builds, so that only those whose source changed are compiled.
RUN --mount=type=cache,id=methcensus-kernels,target=/kernels \
    python3 -m compileall -q /opt/methcensus \
    && NUMBA_CACHE_DIR=/kernels python3 /kernels.py \
    && cp -r /kernels "$NUMBA_CACHE_DIR" \
    && chmod -R a+rX /opt/methcensus
