# From the top of a clone: docker build -f examples/Dockerfile -t trenches .
FROM python:3.11-slim

# Kernels for any x86 processor with AVX2, and not only for the builder's. See docs/install.md.
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[serve]' && trenches warm

USER nobody
WORKDIR /data
ENTRYPOINT ["trenches"]
