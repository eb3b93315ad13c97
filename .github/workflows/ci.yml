name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The SLURM tests need root, and were written against Debian 12's SLURM.
    container:
      image: python:3.11-bookworm
      options: --privileged --init --hostname localhost
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
