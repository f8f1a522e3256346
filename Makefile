BIN := .venv/bin
READY := .venv/ready
CONDA := $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
NO_CONDA := echo "error: this needs micromamba or conda on PATH; see https://mamba.readthedocs.io" >&2; exit 1

.PHONY: help demo demo-down sandbox-stop test e2e e2e-long node-test package-test chaos mutants bench generate conda

help:
	@echo "make demo | demo-down | test | e2e | e2e-long | node-test | package-test | chaos | mutants | bench | generate | sandbox-stop"

demo: conda $(READY)
	@$(BIN)/python -m sandbox demo

demo-down: $(READY)
	@$(BIN)/python -m sandbox demo-down

sandbox-stop: $(READY)
	@$(BIN)/python -m sandbox stop

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy provider/__main__.py
	$(BIN)/pytest -q -n 2

e2e: conda $(READY)
	$(BIN)/python -m sandbox install
	$(BIN)/pytest -v -n 3 --dist loadfile tests/e2e

e2e-long: conda $(READY)
	$(BIN)/python -m sandbox install-long
	$(BIN)/pytest -v -n 3 --dist loadfile tests/e2e_long
	GPUFLEET_CLUSTER_API=v1.12 $(BIN)/pytest -v -n 2 --dist loadfile tests/e2e/test_nutanix_cluster.py tests/e2e_long/test_topology.py

node-test: conda $(READY)
	$(BIN)/python -m sandbox install-node
	$(BIN)/pytest -v tests/node

package-test: conda $(READY)
	@for name in dpkg-scanpackages dnf rpmbuild createrepo_c; do command -v $$name >/dev/null || { \
		echo "error: this needs Debian or Ubuntu, and: apt-get install dpkg-dev dnf rpm createrepo-c" >&2; exit 1; }; done
	$(BIN)/pytest -v -n 2 --dist loadfile tests/packages

chaos: conda $(READY)
	$(BIN)/python -m sandbox install
	$(BIN)/python -m tests.chaos $(SEEDS)

mutants: $(READY)
	set -f; $(BIN)/python -m scripts.mutants $(ONLY)

bench: conda $(READY)
	$(BIN)/python -m benchmarks

generate: $(READY)
	$(BIN)/python -m scripts.generate

conda:
	@test -n "$(CONDA)" || { $(NO_CONDA); }

# The machine's own Python if it is new enough, and otherwise one from conda-forge.
$(READY): pyproject.toml requirements.txt
	@if test -x $(BIN)/python; then :; \
	elif python3 -c 'import ensurepip, tomllib' 2>/dev/null; then python3 -m venv .venv; \
	elif test -n "$(CONDA)"; then \
		$(CONDA) create -q -y -p "$(CURDIR)/.venv/conda" --override-channels -c conda-forge python=3.12 && \
		.venv/conda/bin/python -m venv .venv; \
	else $(NO_CONDA); fi
	@echo "installing Python packages ..." >&2
	@$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[dev]' -r requirements.txt
	@$(BIN)/python -m compileall -q components
	@touch $@
