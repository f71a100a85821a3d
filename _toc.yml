format: jb-book
root: book/index
parts:
  - caption: I. A spectrum from skewed data
    numbered: 1
    chapters:
      - file: book/01-walsh
      - file: book/02-bias
      - file: book/03-resampling
      - file: book/04-single-scan
      - file: book/05-fourier-experiments
  - caption: II. Boosting across scales
    numbered: 1
    chapters:
      - file: book/06-scale-space
      - file: book/07-boosting-experiments
      - file: book/08-one-idea
  - caption: III. Spectra to trust
    numbered: 1
    chapters:
      - file: book/09-bias-and-variance
      - file: book/10-few-large-terms
      - file: book/11-many-small-terms
      - file: book/12-prior-over-scales
      - file: book/13-landscapes
      - file: book/14-trees
  - caption: IV. Boosting for daily use
    numbered: 1
    chapters:
      - file: book/15-daily-booster
      - file: book/16-effects
  - caption: V. Scale
    numbered: 1
    chapters:
      - file: book/17-streams-and-clusters
  - caption: Reference
    chapters:
      - file: book/your-data
      - file: book/notation
      - file: book/api
      - file: book/benchmarks
      - file: book/errata
      - file: book/data-sources
      - file: book/changelog
      - file: book/contributing
      - file: book/bibliography
