site_name: lfrestore
site_description: Restore 4-D light fields with PyTorch
use_directory_urls: false  # So that site/index.html opens from disk too.
exclude_docs: |
  /*.py
  __pycache__/
watch: [lfrestore, README.md]

# The hook adds index.md from README.md, and the pages of the API reference.
hooks: [docs/hooks.py]

nav:
  - Home: index.md
  - Using it:
      - conventions.md
      - files.md
      - restore.md
      - viewing.md
      - refocusing.md
      - disparity.md
      - new_views.md
      - degradations.md
      - underwater.md
  - Research:
      - benchmarking.md
      - basiclfsr.md
      - training.md
      - ops.md
      - extending.md
  - Models:
      - models.md
      - epifold.md
      - oht.md
      - geodiff.md
      - results.md
      - speed.md
  - CHANGELOG.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the web.

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            extensions: [docs/doctests.py]
            filters: ["!^_", "!^extra_repr$"]
            heading_level: 2
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
