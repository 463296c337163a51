# Each target sets up what it needs. The demo has its own small environment, without torch.
PYTHON ?= python3
DATA ?= ../shared/data
BIN = .venv/bin

export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint model schema

demo: .venv-demo/ready
	@.venv-demo/bin/heatcast demo

test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/ready
	$(BIN)/heatcast-trainer train $(DATA)/swiss-pumps $(DATA)/swiss-homes \
		--out exported_models/default --name default-2 \
		--credit "$$(cat exported_models/credits/swiss-pumps.txt)" \
		--credit "$$(cat exported_models/credits/swiss-homes.txt)"

schema: .venv/ready
	$(BIN)/python tools/write_schema.py

.venv/ready: EXTRA = dev
.venv-demo/ready: EXTRA = demo
%/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRA)]'
	@touch $@
