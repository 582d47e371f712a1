name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # The tests need io_uring, and make hosts out of network namespaces.
      options: --privileged --init --shm-size 1g
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
