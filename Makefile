# Each target sets up what it needs. The demo has its own small environment, without torch.
PYTHON ?= python3
DATA ?= ../shared/data
BIN = .venv/bin
CORE = .venv-home-assistant
NEWEST = .venv-newest
PYTHON_3_14 ?= $(shell command -v python3.14)

export ORT_DISABLE_TELEMETRY = 1
# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-newest test-benchmarks test-home-assistant lint bench model schema

demo: .venv-demo/ready
	@.venv-demo/bin/heatcast demo

# Many tests wait for a server, so four at once keep two cores busy.
test: .venv/ready
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

test-quick: .venv/ready
	$(BIN)/pytest --numprocesses 2 -m "not slow"

# The trainer is left out, with the two files of the gateway's tests that import it.
test-newest: $(NEWEST)/ready
	$(NEWEST)/bin/python -m pytest --numprocesses 2 -m "not slow" tests/agent \
		--ignore-glob '*/test_updates.py' --ignore-glob '*/test_estimates.py'

test-benchmarks: .venv/ready
	$(BIN)/pytest --numprocesses 2 tests/benchmarks/tiny.py

test-home-assistant: .venv/ready $(CORE)/ready
	HOME_ASSISTANT_PYTHON=$(CORE)/bin/python $(BIN)/pytest tests/integration/home_assistant_core.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	PYTHONPATH=tests $(BIN)/python tests/benchmarks/table.py $(ONLY)

FLEETS = swiss-pumps swiss-homes britain-pumps purdue
model: .venv/ready
	$(BIN)/heatcast-trainer train $(addprefix $(DATA)/,$(FLEETS)) \
		--out exported_models/default --name default-3 \
		$(foreach fleet,$(FLEETS),--credit "$$(cat exported_models/credits/$(fleet).txt)")

schema: .venv/ready
	$(BIN)/python tools/write_schema.py

.venv/ready: EXTRA = dev
.venv-demo/ready: EXTRA = demo
%/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRA)]'
	@touch $@

define python_3_14_environment
	rm -rf $(@D)
	$(if $(PYTHON_3_14),$(PYTHON_3_14) -m venv $(@D),\
		micromamba create --yes --quiet --prefix ./$(@D) --channel conda-forge python=3.14 pip)
endef

$(NEWEST)/ready: pyproject.toml constraints.txt
	$(python_3_14_environment)
	$(NEWEST)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[quick-tests]'
	@touch $@

# Home Assistant pins its own libraries, and needs a newer Python than heatcast does.
$(CORE)/ready: tests/integration/requirements.txt
	$(python_3_14_environment)
	$(CORE)/bin/python -m pip install --quiet --requirement $<
	@touch $@
