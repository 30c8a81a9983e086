name: planparity
description: Upload a pull request's Terraform or OpenTofu plan, and apply only the plan that was reviewed.
branding:
  icon: check-square
  color: purple

inputs:
  command:
    description: upload, expect, check, apply or approved.
    required: true
  url:
    description: The service's public URL.
    required: true
  stack:
    description: One root module with one state. For expect, the stacks, separated by white space.
  plan:
    description: A saved plan, its JSON, or Terragrunt's --json-out-dir, relative to working-directory.
    default: tfplan
  saved:
    description: For upload and check, the saved plan that a JSON plan was rendered from, or Terragrunt's --out-dir.
  working-directory:
    description: The folder where the plan was made.
    default: .
  export:
    description: For upload, the variables that the apply job may ask for, separated by commas.
  wait:
    description: For check and apply, the seconds to wait for people to approve a denial.
    default: "0"
  options:
    description: For apply, further options for the tool, such as -lock-timeout=5m.
  tool:
    description: tofu, terraform or terragrunt. The default is whichever can read the plan.
  token:
    description: An API token. The default is the job's OIDC token, which needs the id-token write permission.

outputs:
  id:
    description: The id of the plan or the check. Empty after the upload of several units.
    value: ${{ steps.client.outputs.id }}
  url:
    description: Its page.
    value: ${{ steps.client.outputs.url }}
  fingerprint:
    description: After upload, the plan's fingerprint.
    value: ${{ steps.client.outputs.fingerprint }}
  has-changes:
    description: After upload, true or false.
    value: ${{ steps.client.outputs.has-changes }}
  allowed:
    description: After check or apply, whether the apply may go ahead.
    value: ${{ steps.client.outputs.allowed }}
  verdict:
    description: After check or apply, the verdict.
    value: ${{ steps.client.outputs.verdict }}
  outcome:
    description: After apply, applied or failed.
    value: ${{ steps.client.outputs.outcome }}
  variables:
    description: After approved, the exported variables as JSON.
    value: ${{ steps.client.outputs.variables }}
  outputs:
    description: After approved, the known outputs as JSON.
    value: ${{ steps.client.outputs.outputs }}

runs:
  using: composite
  steps:
    - id: client
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs pass through the environment, so that none is ever read as shell code.
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        PLANPARITY_URL: ${{ inputs.url }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_STACK: ${{ inputs.stack }}
        INPUT_SAVED: ${{ inputs.saved }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_EXPORT: ${{ inputs.export }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_TOOL: ${{ inputs.tool }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: exec "$GITHUB_ACTION_PATH/action/run"
