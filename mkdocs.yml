site_name: keras_curriculum
site_dir: build/site
strict: true
use_directory_urls: false  # So that the site can be read from disk.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the network; Pygments colours the code.
nav:
  - Home: README.md
  - tour.md
  - Record a run: [recording.md, data.md, scores.md]
  - Find and fix labels: [label-issues.md, review.md, masks-and-text.md]
  - Check a data set: [embeddings.md]
  - Choose what to train on: [which-policy.md, auto.md, policies.md]
  - Watch and prune gates: [highway.md]
  - See the evidence: [benchmarks.md, studies.md]
  - Look up: [faq.md, api.md, format.md, CHANGELOG.md]
  - Contribute: [architecture.md]
hooks:
  - .ci/mkdocs_hooks.py
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # As GitHub's.
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_options: {returns_multiple_items: false}
            docstring_section_style: list
            extensions: [.ci/fence_doctests.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
