name: Install atlas-tools
description: Downloads a release of atlas-tools, verifies its checksum and puts it on PATH.
inputs:
  url:
    description: >-
      The address under which the release's archives and SHA256SUMS lie. The default is this
      repository's release of the version that the action itself belongs to.
    default: ""
  sha256:
    description: The checksum that the archive must have, in place of the one in SHA256SUMS.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        URL: ${{ inputs.url }}
        SHA256: ${{ inputs.sha256 }}
        # Empty when the action is used from the workflow's own checkout.
        REPOSITORY: ${{ github.action_repository }}
      run: |
        if [ -z "$URL" ]; then
          version=$("$GITHUB_ACTION_PATH/../version")
          URL=$GITHUB_SERVER_URL/${REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/v$version
        fi
        "$GITHUB_ACTION_PATH/install" "$URL" "$RUNNER_TEMP/atlas-tools" "$SHA256"
        echo "$RUNNER_TEMP/atlas-tools" >> "$GITHUB_PATH"
