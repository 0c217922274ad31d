site_name: jisrc
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn, omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true
            extensions: [mkdocs_extension.py]
            docstring_style: numpy
            show_source: false
            show_root_heading: true
            separate_signature: true
            show_bases: false
            heading_level: 3
            merge_init_into_class: true
            inherited_members: true
            filters: ["!^_", "!^tree_"]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
nav:
  - Getting started: index.md
  - Missing data: missing.md
  - Tables: tables.md
  - Choosing a method: choosing.md
  - The command line: commands.md
  - Classifiers and regressor: estimators.md
  - Filling and cleaning: filling.md
  - Solving and classifying: solving.md
  - Sparse codes and dictionaries: sparse.md
  - Low rank: lowrank.md
  - Tuning: tuning.md
  - Saving and loading: formats.md
  - Scaling: scaling.md
  - Accuracy: accuracy.md
  - Performance: performance.md
  - The paper, reproduced: paper.md
  - From the papers to the code: equations.md
  - API reference: api.md
  - Architecture: architecture.md
  - Changelog: changelog.md
