name: Speed
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/pgversus
          key: pgversus-1
      - name: Install pgversus
        env:
          REPOSITORY: ${{ vars.PGVERSUS_REPOSITORY }}
        run: command -v pgversus || cargo install --locked --git "$REPOSITORY" pgversus
      - name: Compare
        id: compare
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          code=0
          pgversus compare "18 --extension=git:.#$BASE --name=base" "18 --extension=git:.#HEAD --name=change" \
            --setup bench/setup.sql --queries bench/queries --fail-if-slower 10% --markdown summary.md || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
      - name: Post the summary
        if: hashFiles('summary.md') != ''
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat summary.md >> "$GITHUB_STEP_SUMMARY"
          # A fork's token may not comment.
          gh pr comment "$NUMBER" --body-file summary.md --edit-last --create-if-none || echo "::warning::no comment was posted"
      - name: Judge
        env:
          CODE: ${{ steps.compare.outputs.code }}
        run: if [ "$CODE" = 3 ]; then echo "::warning::pgversus cannot tell"; else exit "$CODE"; fi
