# Everything is installed inside the checkout: Python packages in .venv, the Nextflow engine in .tools.
# PYTHON only installs uv. The interpreter of .venv is the one that .python-version names, unless UV_PYTHON is set.
PYTHON ?= python3
UV_VERSION := 0.14.1
UV := .tools/uv/bin/uv
UV_INSTALLED := .tools/uv/.installed-$(UV_VERSION)
INSTALLED := .venv/.installed
USER_NEXTFLOW := $(shell command -v nextflow)
export UV_CACHE_DIR ?= $(CURDIR)/.tools/cache
# The engine comes last, so that a nextflow already on PATH is the one that runs.
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin

.PHONY: install engine test-tools demo test lint images lock

install: $(INSTALLED)

$(UV_INSTALLED):
	$(PYTHON) -m venv --clear .tools/uv
	.tools/uv/bin/pip install --quiet uv==$(UV_VERSION)
	touch $@

$(INSTALLED): requirements.lock pyproject.toml .python-version | $(UV_INSTALLED)
	$(UV) venv --quiet --clear .venv
	$(UV) pip sync --quiet --python .venv --compile-bytecode --require-hashes requirements.lock
	$(UV) pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	.venv/bin/python -m compileall -q src
	touch $@

engine: $(INSTALLED)
	$(if $(USER_NEXTFLOW),,.venv/bin/python scripts/engine.py)

# The programs that the pipeline's tests run beside ours, each in an environment of its own.
test-tools: | $(UV_INSTALLED)
	for tool in multiqc==1.35 snakemake==9.27.2; do \
		UV_TOOL_DIR=.tools/programs UV_TOOL_BIN_DIR=$(CURDIR)/.tools/bin \
			$(UV) tool install --quiet --python $(shell cat .python-version) $$tool || exit; \
	done

demo: engine
	@env nextflow run . -profile test --outdir results/demo
	@echo "Open results/demo/methcensus.report.html. The fractions are in methcensus.fractions.tsv beside it,"
	@echo "and accuracy.scores.tsv compares them with the truth:"
	@grep -w -e cell_type -e all results/demo/accuracy.scores.tsv | cut -f 1,3-5

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

test: lint engine
	.venv/bin/pytest --numprocesses 2 --dist loadfile
	@if command -v nf-test >/dev/null; then nf-test test --ci; else echo "nf-test is not on PATH: its tests were not run."; fi

images: $(INSTALLED)
	.venv/bin/python containers/build.py $(if $(RUNTIME),--runtime '$(RUNTIME)') $(if $(REGISTRY),--registry '$(REGISTRY)') \
		$(if $(PUSH),--push '$(PUSH)') $(if $(APPTAINER),--apptainer '$(APPTAINER)')

lock: | $(UV_INSTALLED)
	$(UV) pip compile --quiet --upgrade --universal --only-binary :all: --generate-hashes --no-header \
		--python-version $(shell cat .python-version) --group dev --output-file requirements.lock pyproject.toml
	@echo "Now run scripts/generate_pipeline_files.py, which copies the versions to modules/environment.yml."
