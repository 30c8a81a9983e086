# Applies in the merge queue, so that a pull request lands only if its apply succeeds. Make the
# apply job a required check, set the queue's build concurrency to 1, and put this in the policy:
#
#   [[policy]]
#   apply_before_merge = true
#
# To apply after the merge instead, action.yml works with a queue as it is.
name: Infrastructure
on:
  pull_request:
  merge_group:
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
    if: github.event_name == 'merge_group'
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
