# One stack, with the Action.
name: Infrastructure
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: upload
          stack: prod

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: apply-prod
    steps:
      - uses: actions/checkout@v5
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: apply
          stack: prod
          wait: 1800 # Time for a reviewer to approve a denial.
