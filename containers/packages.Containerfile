# A layer of the tools' dependencies, added to those in BASE.
ARG BASE
FROM ${BASE}

COPY . /opt/packages
RUN python3 -m compileall -q -j 0 /opt/packages
