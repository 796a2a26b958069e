# Deploys one stack, with every policy pack. docs/operators/pull-requests.md lists the variables that it needs.
name: deploy

on:
  workflow_dispatch:
    inputs:
      stack:
        description: The stack, which is also the name of a GitHub environment
        type: environment
        required: true
      allow:
        description: The refusals to lift for this update, such as kills-jobs
        type: string

permissions:
  contents: read
  id-token: write

# One at a time across all stacks, since each spoke writes to the hub's network.
concurrency:
  group: deploy
  cancel-in-progress: false

jobs:
  up:
    runs-on: ${{ vars.DEPLOY_RUNNER || 'ubuntu-latest' }}
    environment: ${{ inputs.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # GitHub's tokens last minutes, and a deployment hours. The provider asks for new ones itself. An azblob://
      # backend reads one from a file whenever it signs in again, so the file is kept fresh.
      - id: up
        run: |
          set -o pipefail
          token=$(mktemp --directory --tmpdir="$RUNNER_TEMP")/token
          renew() {
            curl --fail --silent --show-error --max-time 20 --retry 3 --header @- \
              "$ACTIONS_ID_TOKEN_REQUEST_URL&audience=api://AzureADTokenExchange" \
              <<< "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" |
              jq --exit-status --join-output .value > "$token.new" && mv "$token.new" "$token"
          }
          renew
          while sleep 60; do renew || true; done > /dev/null 2>&1 &
          trap 'kill $!' EXIT
          AZURE_FEDERATED_TOKEN_FILE=$token make up STACK="$STACK"
        env:
          STACK: ${{ inputs.stack }}
          KILONODE_ALLOW: ${{ inputs.allow }}
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          ARM_USE_OIDC: "true"
          ARM_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          ARM_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          ARM_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_SKIP_CONFIRMATIONS: "true"
