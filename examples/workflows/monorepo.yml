# Several stacks, each in stacks/NAME.
name: Infrastructure
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write

jobs:
  # Keeps the check from passing while some plans are still to come.
  expect:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: expect
          stack: network app

  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    needs: expect
    strategy:
      fail-fast: false
      matrix:
        stack: [network, app]
    steps:
      - uses: actions/checkout@v5
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
        working-directory: stacks/${{ matrix.stack }}
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: upload
          stack: ${{ matrix.stack }}
          working-directory: stacks/${{ matrix.stack }}

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: apply-${{ matrix.stack }}
    strategy:
      fail-fast: false
      matrix:
        stack: [network, app]
    steps:
      - uses: actions/checkout@v5
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
        working-directory: stacks/${{ matrix.stack }}
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: apply
          stack: ${{ matrix.stack }}
          working-directory: stacks/${{ matrix.stack }}
