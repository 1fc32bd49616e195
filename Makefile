PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
# The tests that a missing extra or an old library would break.
OF_THE_WHEEL := tests/end_to_end/test_api.py tests/end_to_end/test_promises.py tests/plans \
	tests/association/test_scanner.py tests/readers/test_tables.py tests/readers/test_matrices.py

.PHONY: demo test test-pandas-plink lint validate bench forecasts

demo: $(VENV)/installed
	mkdir -p build
	$(BIN)/sqlr scan --bfile example_data/cohort --pheno example_data/traits.tsv \
		--covar example_data/covariates.tsv --out build/demo.tsv
	$(BIN)/sqlr report build/demo.tsv --out build/demo.scan.html
	$(BIN)/sqlr loci build/demo.tsv --out build/demo.loci.tsv
	$(BIN)/sqlr report build/demo.loci.tsv --out build/demo.html

test: $(VENV)/installed-dev
	$(BIN)/pytest $(PARALLEL)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY=word picks the checks or the cases whose names hold that word.
validate: $(VENV)/installed-dev
	$(BIN)/python -m validation $(ONLY)

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

forecasts: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.forecasts $(ONLY)

# An installed wheel with no optional reader of genotypes, on the oldest libraries that we support.
test-pandas-plink:
	$(PYTHON) -m venv $(VENV)-pandas-plink
	$(VENV)-pandas-plink/bin/pip install --quiet --constraint .ci/oldest.txt ".[pandas-plink,h5ad,test]"
	rm -rf build/without-source && mkdir -p build/without-source
	cp -R tests validation benchmarks docs example_data README.md pyproject.toml build/without-source
	cd build/without-source && ../../$(VENV)-pandas-plink/bin/pytest $(PARALLEL) $(OF_THE_WHEEL)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[plots]"
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed
