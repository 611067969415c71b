FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY pipeline pipeline
RUN python -m venv /opt/rarepath && /opt/rarepath/bin/pip install --no-cache-dir .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home rarepath
COPY --from=build /opt/rarepath /opt/rarepath
# numba cannot keep its compiled kernels beside the package, which belongs to root.
ENV PATH=/opt/rarepath/bin:$PATH NUMBA_CACHE_DIR=/home/rarepath/.cache/numba
USER 10001
WORKDIR /home/rarepath
# A volume takes its owner from the folder on which it is mounted.
RUN mkdir history
ENTRYPOINT ["rarepath"]
CMD ["run"]
