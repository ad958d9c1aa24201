site_name: LiteLens in MkDocs
theme:
  name: mkdocs
  # It would load from another site.
  highlightjs: false
extra_javascript:
  - path: litelens/litelens.js
    type: module
