# docker build -f docker/Dockerfile -t tunnelmap .
# docker build -f docker/Dockerfile -t tunnelmap:cuda --build-arg DEVICE=cuda .
# That image needs NVIDIA's driver 580 and a card of sm_75 or newer. For others, add --build-arg CUDA=cu126.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# tini passes signals on and reaps Ray's processes. KubeRay's probes use wget.
# The font is for names in Chinese, Japanese and Korean.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-wqy-microhei tini wget \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

# PyPI's PyTorch brings the CUDA libraries, and `--gpus` the driver, so both images have the same base.
ARG DEVICE=cpu
ARG CPU_TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG CUDA=
ARG CUDA_TORCH_INDEX=${CUDA:+https://download.pytorch.org/whl/$CUDA}
COPY constraints.txt /app/
RUN case "$DEVICE" in \
        cpu) pip install --no-cache-dir -c /app/constraints.txt --no-deps --index-url "$CPU_TORCH_INDEX" torch ;; \
        cuda) pip install --no-cache-dir -c /app/constraints.txt ${CUDA_TORCH_INDEX:+--index-url "$CUDA_TORCH_INDEX"} torch ;; \
        *) echo "DEVICE must be cpu or cuda, got $DEVICE" >&2; exit 2 ;; \
    esac

# More packages, such as ray[default] for a RayJob.
ARG EXTRA=
COPY pyproject.toml README.md LICENSE /build/
COPY analysis/results /build/analysis/results
COPY conf /build/conf
COPY src/tunnelmap /build/src/tunnelmap
RUN pip install --no-cache-dir -c /app/constraints.txt /build $EXTRA && rm -rf /build
COPY src/sweep.py /app/src/

# With ray_bootstrap_config.yaml, a head does not ask cloud metadata addresses where it runs.
# The home is open to all, so that any `--user` has its caches.
RUN useradd --uid 1000 --create-home tunnelmap \
    && echo '{}' > /home/tunnelmap/ray_bootstrap_config.yaml \
    && chmod 1777 /home/tunnelmap \
    && install -d -o tunnelmap -g tunnelmap /runs
USER 1000:1000
ENV HOME=/home/tunnelmap \
    PYTHONPATH=/app \
    PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

# From here the default study folder, runs/<grid>, is in the volume, and nothing else can be written.
WORKDIR /
VOLUME /runs
ENTRYPOINT ["tini", "--", "python", "-m", "src.sweep"]
CMD ["--help"]
