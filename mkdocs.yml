site_name: nasprobe
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from a folder
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - mkdocs-click
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorials: [tutorials/networks.md, tutorials/table.md]
  - Networks: [scoring.md, searching.md, spaces.md, evaluating.md, sweeps.md]
  - Data: [pick.md, data.md, measure.md, cleaning.md]
  - Background: [method.md, data-methods.md, benchmarks.md, zhou.md, kienitz.md, development.md]
  - Reference:
      - reference/commands.md
      - reference/nasprobe.md
      - reference/entanglement.md
      - reference/spaces.md
      - reference/baselines.md
      - reference/rules.md
      - glossary.md
