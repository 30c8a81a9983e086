# For a service without a GitHub App: an admin approves each plan. Set PLANPARITY_URL and
# PLANPARITY_TOKEN as CI/CD variables, and use a glibc image that has tofu, git and planparity.
variables:
  PLANPARITY_STACK: prod

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - tofu init -input=false
    - tofu plan -input=false -out=tfplan
    - >
      planparity upload tfplan --repo "$CI_PROJECT_ROOT_NAMESPACE/$CI_PROJECT_NAME"
      --pr "$CI_MERGE_REQUEST_IID" --commit "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"

apply:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: prod
  script:
    - tofu init -input=false
    - tofu plan -input=false -out=tfplan
    # The check names the commit that was reviewed: a merge commit's second parent, or after a
    # fast-forward the commit itself. A squash leaves neither, so turn squashing off.
    - reviewed=$(git rev-parse --quiet --verify 'HEAD^2' || echo "$CI_COMMIT_SHA")
    - planparity apply tfplan --repo "$CI_PROJECT_ROOT_NAMESPACE/$CI_PROJECT_NAME" --commit "$reviewed"
