# pgenlib, cyvcf2 and h5py have no build for the newest Python, on which the rest is tested too.
PYTHON ?= $(firstword $(shell command -v python$(shell cat .python-version)) python3)
NEWEST ?= $(firstword $(shell command -v python3.15) $(PYTHON))
VENV := .venv
BIN := $(VENV)/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
# The tests that a missing extra or a newer Python would break.
OF_THE_WHEEL := tests/end_to_end/test_api.py tests/end_to_end/test_promises.py tests/plans \
	tests/association/test_scanner.py tests/readers/test_tables.py tests/readers/test_matrices.py

.PHONY: demo test test-wheel lint validate bench forecasts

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

# An installed wheel on the newest Python, with no optional reader of genotypes but pandas-plink.
test-wheel:
	$(NEWEST) -m venv $(VENV)-wheel
	$(VENV)-wheel/bin/pip install --quiet ".[pandas-plink,test]"
	$(VENV)-wheel/bin/pip install --quiet --no-deps "pandas-plink>=2.3.2"
	rm -rf build/without-source && mkdir -p build/without-source
	cp -R tests validation benchmarks docs example_data README.md pyproject.toml build/without-source
	cd build/without-source && ../../$(VENV)-wheel/bin/pytest $(PARALLEL) $(OF_THE_WHEEL)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[plots]"
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed
