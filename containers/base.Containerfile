# Python and the settings that all images share. containers/build.py runs the builds.
ARG BASE
FROM ${BASE}

# Nextflow needs ps to trace a task.
RUN command -v ps || { apt-get update && apt-get install --yes --no-install-recommends procps && rm -r /var/lib/apt/lists; }

# The wheels are for one version of Python. Its official image has no bytecode, and a task's user cannot write any.
ARG PYTHON
RUN python3 --version | grep -F "Python ${PYTHON}." \
    && python3 -m compileall -q -j 0 -x '/(test|site-packages)/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

RUN site="$(python3 -c 'import site; print(site.getsitepackages()[0])')" \
    && mkdir -p "$site" /opt/packages /opt/methcensus \
    && printf '%s\n' /opt/packages /opt/methcensus > "$site/methcensus.pth"

# numba keys compiled code by processor. With a fixed CPU name, the image's cached kernels are valid on every host.
ARG CPU
ARG CPU_FEATURES
ENV NUMBA_CACHE_DIR=/opt/methcensus/kernels NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES=${CPU_FEATURES} \
    PYTHONNOUSERSITE=1 LANG=C.UTF-8
CMD ["/bin/bash"]
