# Each branch deploys the stack of its name, with the very image that was reviewed. For each:
#
#   [[policy]]
#   stacks = "staging"
#   deploy_branch = "staging"
name: Infrastructure
on:
  pull_request:
    branches: [staging, production]
    types: [opened, reopened, synchronize, edited] # A new base branch needs a new plan.
  push:
    branches: [staging, production]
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
      # Build and push the image here.
      - env:
          TF_VAR_environment: ${{ github.base_ref }}
          TF_VAR_image_url: registry.example.com/app:${{ github.event.pull_request.head.sha }}
        run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: upload
          stack: ${{ github.base_ref }}
          export: image_url

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: apply-${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - id: approved
        uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: approved
          stack: ${{ github.ref_name }}
      - env:
          TF_VAR_environment: ${{ github.ref_name }}
          TF_VAR_image_url: ${{ fromJSON(steps.approved.outputs.variables).image_url }}
        run: |
          tofu init -input=false
          tofu plan -input=false -out=tfplan
      - uses: your-org/planparity@v0.1.0
        with:
          url: ${{ vars.PLANPARITY_URL }}
          command: apply
          stack: ${{ github.ref_name }}
