FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1 STREAMCLF_CPU=baseline NUMBA_CACHE_DIR=/cache/numba HF_HOME=/cache/huggingface
RUN useradd --create-home --uid 10001 streamclf && install -d -o streamclf /cache /cache/huggingface

# Build with EXTRAS=[encoder] for --encoder.
ARG EXTRAS=""
COPY pyproject.toml README.md /source/
COPY streamclf /source/streamclf
RUN pip install --no-cache-dir "/source${EXTRAS}" && rm -r /source

USER streamclf
WORKDIR /home/streamclf
# Compile the kernels now, for x86-64-v3 or plain ARM64, so that a container starts at once on any such processor.
RUN python -c "from streamclf.models import warm_up; warm_up(); warm_up('tags')"

ENTRYPOINT ["streamclf"]
CMD ["worker"]
