project = "LiteLens in Sphinx"
html_static_path = ["_static"]
html_js_files = [("litelens/litelens.js", {"type": "module"})]
