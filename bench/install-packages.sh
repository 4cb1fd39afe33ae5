#!/bin/sh
# Installs the Debian packages that the whole benchmark suite needs. Run it as root.
set -eu
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    clang jq sqlite3 lua5.4 libxml2-utils python3 python3-venv postgresql nginx-light heaptrack \
    z3 yosys cppcheck cmake linux-perf puma ruby-sinatra wrk gunicorn python3-flask python3-pandas \
    g++ php-cli default-jdk-headless nodejs ruby python3-numpy zstd imagemagick \
    libmimalloc2.0 libjemalloc2 libtcmalloc-minimal4
