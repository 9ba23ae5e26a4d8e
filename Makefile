PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo browser test test-lowest lint wheel

install: .venv/installed

demo: .venv/installed
	$(BIN)/pathfinder demo $(ARGS)

test: .venv/installed-dev browser
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# File formats, graph algorithms, plots, both databases, the server, Dask and the networks, without a full precompute.
LOWEST_TESTS := $(addprefix tests/, \
  engine/test_sources.py engine/test_source_geometry.py engine/test_source_voxels.py engine/test_table_formats.py \
  engine/test_remote_sources.py::test_every_encoding_reads_as_cloudvolume_reads_it \
  engine/test_remote_sources.py::test_single_files_come_from_the_configured_endpoint \
  engine/test_shapes.py engine/test_plot.py app/test_released_project.py \
  engine/test_pipeline.py::test_a_volume_smaller_than_any_field_of_view \
  app/test_exports.py::test_a_neurons_skeleton_is_one_tree_along_its_axis \
  app/test_exports.py::test_a_static_site_reads_with_cloudvolume_and_its_shapes_come_back_in \
  app/test_exports.py::test_an_exported_volume_is_read_back_with_its_geometry \
  app/test_tools.py::test_a_path_follows_the_neurite_and_names_its_links \
  app/test_postgres.py::test_a_move_keeps_every_row_and_new_ones_follow_on \
  app/test_teams.py::test_every_route_checks_the_account_the_role_and_the_origin \
  app/test_cluster.py::test_networks_go_to_the_workers_that_have_a_gpu \
  probe_em/test_neurosam.py::test_each_crop_is_encoded_once_and_its_masks_do_not_depend_on_its_batch)

test-lowest: .venv/installed-dev
	.ci/lowest --numprocesses 2 --dist worksteal $(LOWEST_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes prettier@3.6.2 --print-width 120 --check static
	npx --yes --package typescript@5.9.3 tsc --project jsconfig.json

# Installs a wheel, or FROM=git+file://$(CURDIR), into a clean environment, and runs the demo from there.
wheel:
	.ci/installed $(FROM)

include weights.mk

# The system's Chromium if there is one or Debian's can be installed, and otherwise Playwright's own.
browser: .venv/installed-dev
	@command -v chromium >/dev/null \
	  || { [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release && apt-get update -qq && apt-get install -y -qq chromium; } \
	  || $(BIN)/playwright install --with-deps chromium

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

# A test compares against Meta's own code. Its torchvision dependency is not needed for that.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	SAM2_BUILD_CUDA=0 $(PIP) --no-deps --no-build-isolation sam2==1.1.0
	touch $@ .venv/installed
