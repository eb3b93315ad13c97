site_name: disweep
site_description: Run, score and analyse disentanglement studies, on a laptop or a SLURM cluster
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CONTRIBUTING.md]
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that the pages have in the repository too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            docstring_section_style: list
            members_order: source

nav:
  - Start:
      - index.md
      - A first study: running.md
      - From a method to a paper's table: tutorial.md
  - Guides:
      - Run on a cluster: cluster.md
      - Plan for a budget: budget.md
      - Add a method: your-method.md
      - Compare methods: comparing.md
      - Work from Python: from-python.md
      - Score your codes: your-codes.md
      - Share results: sharing.md
      - Read the report: report.md
      - Use a trained run: trained-runs.md
      - Choose a run without labels: selecting.md
  - Reference:
      - Config keys: keys.md
      - Studies: studies.md
      - Models: models.md
      - Pairs, labels and correlated factors: supervision.md
      - Datasets: datasets.md
      - Scores: scores.md
      - Objectives and other parts: extending.md
      - Hydra: hydra.md
      - SLURM: cluster-reference.md
      - GPUs: gpu.md
      - The results folder: results.md
      - The report's files: report-reference.md
      - Files of codes: codes-reference.md
      - Tables and runs.csv: file-formats.md
      - Importing the original's models: importing.md
      - Python API: python-api.md
      - API reference: api.md
  - Results:
      - The pilot: pilot.md
      - A run of the study's length: full-length.md
      - Supervision: supervision-study.md
      - Abstract reasoning: reasoning.md
      - DIP-VAE: dip-vae.md
      - Theorem 1: theorem.md
  - Why things are as they are:
      - Limits: limits.md
      - Statistics: statistics.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Contributing: contributing.md
