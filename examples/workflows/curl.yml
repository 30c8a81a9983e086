# One stack, with nothing but curl.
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
      - shell: bash
        env:
          URL: ${{ vars.PLANPARITY_URL }}
          PR: ${{ github.event.pull_request.number }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          tofu show -json tfplan > plan.json
          token=$(curl -fsS -G "$ACTIONS_ID_TOKEN_REQUEST_URL" --data-urlencode "audience=${URL%/}" \
            --oauth2-bearer "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" | jq -r .value)
          curl -sS --fail-with-body --retry 5 -L --max-redirs 0 --oauth2-bearer "$token" \
            -F plan=@plan.json -F saved=@tfplan \
            "${URL%/}/v1/repos/$GITHUB_REPOSITORY/plans?stack=prod&pr=$PR&commit=$HEAD"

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
      - shell: bash
        env:
          URL: ${{ vars.PLANPARITY_URL }}
        run: |
          tofu show -json tfplan > plan.json
          token=$(curl -fsS -G "$ACTIONS_ID_TOKEN_REQUEST_URL" --data-urlencode "audience=${URL%/}" \
            --oauth2-bearer "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" | jq -r .value)
          curl -sS --fail-with-body --retry 5 -L --max-redirs 0 --oauth2-bearer "$token" \
            -F plan=@plan.json -F saved=@tfplan \
            -H 'Accept: text/plain' "${URL%/}/v1/repos/$GITHUB_REPOSITORY/checks?stack=prod&commit=$GITHUB_SHA"
      - run: tofu apply -input=false tfplan
