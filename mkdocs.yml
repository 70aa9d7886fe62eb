site_name: spacewar-rl
theme: readthedocs
strict: true
exclude_docs: shootout/trials
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_if_no_docstring: true
            merge_init_into_class: true
            show_attribute_values: false
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            heading_level: 3
            members_order: source
            filters: ["!^_", "^__init__$", "!^(get|set)_extra_state$", "!^model_config$"]
nav:
  - index.md
  - Tutorials: [first-algorithm.md, first-env.md]
  - Using it:
      - training.md
      - settings.md
      - envs.md
      - comparing.md
      - suite.md
      - searching.md
      - scaling.md
      - watching.md
      - opponents.md
      - elsewhere.md
  - Reference: [game.md, algorithms.md, networks.md, extending.md, api.md, architecture.md]
  - Measurements: [results.md, field.md, performance.md, shootout.md, doom.md]
