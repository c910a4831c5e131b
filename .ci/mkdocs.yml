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
  - index.md
  - problem.md
  - solvers.md
  - accuracy.md
  - sparse.md
  - factor.md
  - selection.md
  - bounds.md
  - constraints.md
  - many.md
  - kernel.md
  - newton.md
  - sklearn.md
  - streams.md
  - dask.md
  - api.md
  - benchmarks.md
  - architecture.md
  - changelog.md
