# Ray and ONNX Runtime have no builds for a newer one yet.
PYTHON ?= python$(shell cat .python-version)
# Relative, because make cannot quote a folder whose path has a space.
RUN = PATH="$$PWD/.venv/bin:$$PATH"

.PHONY: install repro test test-cluster lint rehearse bench ui

install: .venv/installed  ## make .venv; no later target needs the network, but for a profile's downloads

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,demosaicnet]'
	touch $@

repro: install  ## run the active profile, from photographs to registered models
	$(RUN) dvc repro

test: install  ## two files at a time, each on one thread
	$(RUN) OMP_NUM_THREADS=1 python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

test-cluster: install  ## the failure drills; as root, also those on separate machines and on Slurm
	$(RUN) OMP_NUM_THREADS=1 python -m pytest -m cluster -n 2 --dist worksteal

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

rehearse: install  ## the paper profile at full network size, on stand-ins served from loopback; needs JDSR_TEST_DATA
	$(RUN) python -m tests.datasets.rehearsal

bench: install  ## our speed beside each alternative's
	$(RUN) python -m benchmarks

ui: install  ## MLflow's web interface, on loopback
	$(RUN) jdsr ui
