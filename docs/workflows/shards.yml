name: Study
on: workflow_dispatch
jobs:
  install:
    runs-on: ubuntu-latest
    steps:
      - env:
          REPOSITORY: ${{ vars.PGVERSUS_REPOSITORY }}
        run: cargo install --locked --git "$REPOSITORY" --root . pgversus
      - uses: actions/upload-artifact@v4
        with:
          name: program
          path: bin/pgversus
  shard:
    needs: install
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: program
      - run: |
          chmod +x pgversus
          ./pgversus run study.toml --shard ${{ matrix.shard }}/8 --export ${{ matrix.shard }}.share
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: share-${{ matrix.shard }}
          path: ${{ matrix.shard }}.share
          overwrite: true
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          chmod +x pgversus
          ./pgversus merge ./*.share --markdown "$GITHUB_STEP_SUMMARY" --html report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
