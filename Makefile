PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
OUT ?= $(if $(PHOTOS),survey,demo)
# One test process per core, up to four. JOBS=0 runs the tests in a single process.
JOBS ?= logical
PYTEST = $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadgroup \
	--no-loadscope-reorder --durations 10

.PHONY: benchmarks-smoke demo test course notebooks notebook-outputs

# Inspects a generated scene, or with PHOTOS=directory your own. The shell gets the names as
# variables, so that they may hold spaces and quotes.
demo: export PHOTOS := $(value PHOTOS)
demo: export OUT := $(OUT)
demo: $(VENV)/installed
ifdef PHOTOS
	$(VENV)/bin/crack-tf inspect "$$PHOTOS" --out "$$OUT"
else
	$(VENV)/bin/crack-tf demo --out "$$OUT"
endif

test: $(VENV)/installed
	$(PYTEST)

# Opens the course in JupyterLab.
course: $(VENV)/installed
	$(VENV)/bin/jupyter lab notebooks

# Executes the course, shortened: on synthetic scenes, and on real data if CRACK_TF_DATA is set.
notebooks: $(VENV)/installed
	$(PYTEST) -m notebooks tests/test_notebooks.py

# Executes the course at full length, and saves the outputs in place. ONLY="1 5" picks lessons.
notebook-outputs: $(VENV)/installed
	$(VENV)/bin/python notebooks/teacher/execute.py $(ONLY)

# Runs each timing script once on tiny inputs. The two that are excluded have no --smoke option.
BENCHMARKS = $(filter-out %/peers.py %/reproduce.py,$(shell grep -l __main__ benchmarks/*.py))
benchmarks-smoke: $(VENV)/installed
	set -e; for script in $(BENCHMARKS); do $(VENV)/bin/python $$script --smoke; done

$(VENV)/installed: requirements.txt setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r requirements.txt -e .
	touch $@
