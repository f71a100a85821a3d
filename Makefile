# Each target makes .venv from the pinned requirements when it has to.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

# One process a core, up to four. nbval needs each notebook's cells in one process, and BLAS's
# threads would only fight those of the other processes.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 "$(BIN)/pytest" \
	--numprocesses logical --maxprocesses 4 --dist loadscope

.PHONY: book pdf serve lint check test site-test reader-test chapters draft bench

book: .venv/ready
	rm -rf _build
	"$(BIN)/jupyter-book" build . --warningiserror --nitpick --keep-going --quiet
	@for page in book/*.ipynb; do test -s "_build/html/$${page%.ipynb}.html" || exit 1; done
	@echo "The book is at $(CURDIR)/_build/html/index.html. To search it too: make serve"

# The book, with a PDF of it that its pages link to. Chromium prints that.
pdf: export BOOK_PDF := 1
pdf: book
	@echo "The PDF is at $(CURDIR)/_build/html/skewlearn.pdf"

serve: .venv/ready
	@test -d _build/html || $(MAKE) book
	"$(BIN)/python" -m http.server --bind 127.0.0.1 --directory _build/html

lint: .venv/ready
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo

# Everything but the notebooks.
check: lint
	$(PYTEST)

test: lint
	$(PYTEST) --nbval --nbval-current-env

# Opens the built book in Chromium, which must be on the path.
site-test: pdf
	$(PYTEST) --dist load tests/site/check_*.py

# Installs from a local copy of the site into fresh environments, and runs every download there.
reader-test: .venv/ready
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 "$(BIN)/pytest" tests/site/reader.py

# `make chapters` executes every notebook again; `make chapters NAME=02` executes one.
chapters: .venv/ready
	"$(BIN)/python" -m tools.chapters run $(NAME)

# `make draft NAME=02` writes a chapter as Markdown, which `make chapters` takes back in.
draft: .venv/ready
	"$(BIN)/python" -m tools.chapters draft $(NAME)

# `make bench NAME=scan` runs some comparisons, and NAME=--quick a toy size of all.
bench: .venv/peers $(if $(filter --quick,$(NAME)),,.venv/mavenn)
	"$(BIN)/python" -m benchmarks $(NAME)
	$(if $(filter --quick,$(NAME)),,"$(BIN)/python" -m tools.chapters run benchmarks)

# venv keeps the interpreter that it finds in .venv, so one of another version must go first.
.venv/ready: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "skewlearn needs Python 3.11 or later, but $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	@test "$$(.venv/bin/python -V 2>&1)" = "$$($(PYTHON) -V)" || rm -rf .venv
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet -r requirements.txt
	"$(BIN)/pip" install --quiet --no-deps -e .
	touch $@

.venv/peers: .venv/ready benchmarks/requirements.txt
	"$(BIN)/pip" install --quiet -r requirements.txt -r benchmarks/requirements.txt
	touch $@

.venv/mavenn: .venv/peers benchmarks/requirements-mavenn.txt
	"$(BIN)/pip" install --quiet -r requirements.txt -r benchmarks/requirements-mavenn.txt
	touch $@
