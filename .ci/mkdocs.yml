site_name: quadopt
docs_dir: ../docs
site_dir: ../site
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - Home: index.md
  - tutorial.md
  - How to fit regressions:
      - ridge.md
      - selection.md
      - penalties.md
      - inference.md
      - many.md
      - streams.md
      - dask.md
      - kernel.md
      - sklearn.md
      - storage.md
  - How to solve quadratics:
      - problem.md
      - sparse.md
      - factor.md
      - bounds.md
      - constraints.md
      - newton.md
      - compare.md
      - solvers.md
  - Explanations:
      - methods.md
      - accuracy.md
      - choices.md
      - architecture.md
  - Reference:
      - api.md
      - limits.md
      - format.md
      - benchmarks.md
      - changelog.md
