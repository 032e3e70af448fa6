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
  - recording.md
  - review.md
  - data.md
  - scores.md
  - label-issues.md
  - embeddings.md
  - auto.md
  - policies.md
  - which-policy.md
  - highway.md
  - benchmarks.md
  - studies.md
  - faq.md
  - api.md
  - format.md
  - architecture.md
  - CHANGELOG.md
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
