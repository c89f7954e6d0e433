PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
TEST_TOOLS := .venv/.test-tools

.PHONY: demo docs ranking test test-lowest

demo: $(INSTALLED)
	$(BIN)/nasprobe score --space nb201

test: $(TEST_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4

docs: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	$(BIN)/mkdocs build

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# xautodl is the reference for our network. It pins a NumPy that no longer installs, hence --no-deps.
$(TEST_TOOLS): $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps xautodl
	touch $@

# Every requirement at the lowest version that pyproject.toml allows. TESTS narrows the run.
test-lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	sed 's/\[widechars\]//' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' \
		| grep -v -e ^setuptools | sed 's/>=/==/' > .venv/lowest/pins.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/pins.txt --editable '.[test]'
	.venv/lowest/bin/pip install --quiet --no-deps xautodl
	.venv/lowest/bin/pytest -n auto --maxprocesses 4 $(TESTS)

# Every family by every method. METHOD=module:Class adds your own, and OPTIONS=--help lists the rest.
ranking: $(INSTALLED)
	$(BIN)/python benchmarks/ranking.py --method $(METHOD) $(OPTIONS)
