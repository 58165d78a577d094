site_name: pytree-plugins
# `make docs` puts docs/ and the pages at the root together here.
docs_dir: build/manual
site_dir: build/site

theme:
  font: false
  features: [navigation.sections, toc.integrate, content.code.copy, search.highlight]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false

nav:
  - Home: index.md
  - Tasks:
      - install.md
      - recipes.md
      - migrating.md
      - formats.md
      - trainers.md
      - plugins.md
      - safety.md
      - large.md
      - scale.md
  - Saving and loading:
      - checkpoints.md
      - runs.md
      - types.md
      - objects.md
      - command.md
      - trees.md
  - Libraries:
      - torch.md
      - lightning.md
      - jax.md
      - onnx.md
      - paddle.md
      - sklearn.md
      - pandas.md
      - configs.md
  - Reference:
      - api.md
      - plugin-reference.md
      - performance.md
      - format.md
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
