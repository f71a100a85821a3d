# Publishes the book. In the repository's settings, set the source of Pages to GitHub Actions.
name: Publish the book

on:
  push:
    branches: [main]
  workflow_dispatch:

concurrency:
  group: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - id: site
        uses: actions/configure-pages@v6
      - run: make test
      - run: .venv/bin/playwright install --with-deps chromium
      # The pages link to GITHUB_REPOSITORY, which Actions sets, and the downloads to BOOK_URL.
      - run: make pdf
        env:
          BOOK_URL: ${{ steps.site.outputs.base_url }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - id: deploy
        uses: actions/deploy-pages@v5
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: _build/html/_sources/book

  # Colab and Binder open the notebooks from this branch. It is a job of its own, so that the
  # right to push is never held while the book's dependencies run.
  notebooks:
    needs: publish
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
      - name: Replace the branch
        env:
          REMOTE: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}
        run: |
          git init --quiet
          git add -- *.ipynb requirements.txt runtime.txt
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit --quiet --message "The notebooks of $GITHUB_SHA"
          git push --force "$REMOTE" HEAD:refs/heads/published-notebooks
