TARGET := $(or $(CARGO_TARGET_DIR),target)
MOMENTD := $(TARGET)/release/momentd
TESTED := $(TARGET)/debug/momentd
SAMPLE := .tools/samples/tree.avi
CAMPUS := .tools/samples/vtest.avi
SETS := models/work/sets
DEMO := "a woman in a red jacket walking left" "a woman in a red jacket walking right" "a dog"
UV := .tools/uv/bin/uv
PYTHON_TOOL := $(UV) run --locked --project models

# These reach recipes through the environment and unexpanded, so that quotes and $ in them stay text.
override VIDEO := $(value VIDEO)
override QUERY := $(value QUERY)
override FOOTAGE := $(if $(value FOOTAGE),$(shell realpath -- '$(subst ','\'',$(value FOOTAGE))'))
export VIDEO QUERY FOOTAGE

.PHONY: build setup demo test test-packages test-build test-debs test-arm64 test-amd64 lint bench soak fuzz accuracy model subject-model
.NOTPARALLEL:

build:
	scripts/packages.sh build
	cargo build --release --locked

setup: build
	$(MOMENTD) setup

demo: setup $(if $(VIDEO),,$(CAMPUS))
	@scripts/demo.sh $(MOMENTD) "$${VIDEO:-$(CAMPUS)}" $(if $(QUERY),"$$QUERY",$(if $(VIDEO),"a person",$(DEMO)))

# Tests use the quicker `dev` profile.
test-build: test-packages $(SAMPLE) $(CAMPUS)
	cargo build --locked --all-targets
	$(TESTED) setup --captioner

# The Rust tests run one at a time, so that each daemon has the cores that a device would give it. They mostly wait.
test: test-build $(UV)
	scripts/beside.sh 'cargo test --locked -- --test-threads=1 $(if $(FOOTAGE),--include-ignored)' \
	    'OMP_NUM_THREADS=1 $(PYTHON_TOOL) pytest models && $(PYTHON_TOOL) pytest tests/console'

test-debs: test-arm64 test-amd64

test-arm64: test-build
	package=$$(env -u RUSTC_WORKSPACE_WRAPPER QUICK=1 cross/build.sh arm64) && tests/package/arm64.sh "$$package" $(SAMPLE)
	tests/package/abi.sh

# Needs root.
test-amd64: test-build
	package=$$(cross/package.sh $(TESTED) $(TARGET)/deb '~quick') && tests/package/amd64.sh "$$package" $(SAMPLE)

lint: test-packages $(UV)
	cargo fmt --all --check
	$(PYTHON_TOOL) ruff format --check .
	$(PYTHON_TOOL) ruff check .
	cargo clippy --locked --package momentd-py -- -D warnings
	RUSTC_WORKSPACE_WRAPPER="$(CURDIR)/scripts/clippy.sh" scripts/beside.sh 'cargo build --locked --all-targets' \
	    '$(PYTHON_TOOL) mypy --config-file models/pyproject.toml models/momentd_train benches'

bench: setup $(UV)
	$(MOMENTD) setup --captioner
	$(PYTHON_TOOL) --group bench python benches/run.py --momentd $(MOMENTD) "$${FOOTAGE:?name the footage folder}/fixed-camera"

soak: test-packages setup
	cargo bench --locked --bench soak

fuzz:
	scripts/fuzz.sh 300

# Scores the product on the labelled footage, and on the test split of the timelines composed from it.
accuracy: setup $(UV)
	$(PYTHON_TOOL) momentd-train compose "$${FOOTAGE:?name the footage folder}" --out $(SETS)
	$(MOMENTD) eval "$$FOOTAGE/surveillance/labels.jsonl" --html $(SETS)/surveillance.html
	$(MOMENTD) eval "$$FOOTAGE/surveillance/labels.jsonl" --evidence $(SETS)/evidence.jsonl
	$(PYTHON_TOOL) momentd-train train-subjects "$$FOOTAGE/surveillance/labels.jsonl" $(SETS)/evidence.jsonl --out-of-fold $(SETS)/folds.jsonl
	$(MOMENTD) eval "$$FOOTAGE/surveillance/labels.jsonl" --predictions $(SETS)/folds.jsonl
	$(MOMENTD) eval benches/people.jsonl --videos "$$FOOTAGE/surveillance" --method head
	$(MOMENTD) eval "$$FOOTAGE/fixed-camera/labels.jsonl" --html $(SETS)/fixed-camera.html
	for set in cameras stories falls fights haystack; do echo "$$set"; \
	    $(MOMENTD) eval $(SETS)/$$set.jsonl --videos "$$FOOTAGE" --method head --method picture --method baseline --html $(SETS)/$$set.html || exit; \
	done
	$(MOMENTD) eval $(SETS)/haystack.jsonl --videos "$$FOOTAGE" --method head --method baseline --at-found 64

model: $(UV)
	$(PYTHON_TOOL) momentd-train train --work models/work --out models/default $(if $(FOOTAGE),--footage "$$FOOTAGE")
	$(PYTHON_TOOL) momentd-train train-events models/default --work models/work --out models/captioner

# The probes are built into momentd, and its evidence depends on them.
subject-model: setup $(UV)
	$(PYTHON_TOOL) momentd-train probes models/subjects
	cargo build --release --locked
	mkdir -p $(SETS)
	$(MOMENTD) eval "$${FOOTAGE:?name the footage folder}/surveillance/labels.jsonl" --evidence $(SETS)/evidence.jsonl
	$(PYTHON_TOOL) momentd-train train-subjects "$$FOOTAGE/surveillance/labels.jsonl" $(SETS)/evidence.jsonl --out models/subjects/weights.json

test-packages:
	scripts/packages.sh test

$(SAMPLE) $(CAMPUS) &:
	scripts/sample.sh $(@D)

$(UV): | test-packages
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.13.15
