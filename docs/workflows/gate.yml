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
        run: |
          # HEAD is the pull request merged into its target, so its first parent is all of that but the change.
          code=0
          pgversus compare "18 --extension=git:.#HEAD^1 --name=base" "18 --extension=git:.#HEAD --name=change" \
            --setup bench/setup.sql --queries bench/queries --fail-if-slower 10% --markdown summary.md || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
      - name: Post the summary
        if: hashFiles('summary.md') != ''
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat summary.md >> "$GITHUB_STEP_SUMMARY"
          # All workflows comment as one user, so the first line tells which comment is this job's.
          mark="<!-- pgversus: $GITHUB_WORKFLOW, $GITHUB_JOB -->"
          { echo "$mark"; cat summary.md; } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          method=POST address="$issues/$NUMBER/comments"
          gh api --paginate "$address" --jq '.[] | "\(.id) \(.user.login) \(.body | split("\n")[0])"' > comments.txt || true
          while read -r id rest; do
            if [ "$rest" = "github-actions[bot] $mark" ]; then method=PATCH address="$issues/comments/$id"; fi
          done < comments.txt
          # A fork's token may not comment.
          gh api --silent --method "$method" "$address" --field body=@comment.md || echo "::warning::no comment was posted"
      - name: Judge
        env:
          CODE: ${{ steps.compare.outputs.code }}
        run: if [ "$CODE" = 3 ]; then echo "::warning::pgversus cannot tell"; else exit "$CODE"; fi
