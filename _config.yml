title: Walsh Analysis of Skewed Data and Boosting Across Scales
author: the skewlearn contributors
copyright: "2026"
only_build_toc_files: true

# The stored outputs are the book; `make test` checks that the cells still produce them.
execute:
  execute_notebooks: "off"
  stderr_output: error

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

html:
  home_page_in_navbar: true
  favicon: book/_static/favicon.svg

sphinx:
  recursive_update: true
  local_extensions:
    tools.api_links: .
    tools.boxes: .
    tools.launch: .
    tools.pdf: .
    tools.plain_notebooks: .
    tools.publishing: .
    tools.search: .
  config:
    # Listed in full to leave out sphinx_thebe, which is unused and puts a script error on each page.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_exercise
      - sphinx_proof
      - sphinx-mathjax-offline
      - tools.api_links
      - tools.boxes
      - tools.launch
      - tools.pdf
      - tools.plain_notebooks
      - tools.publishing
      - tools.search
    include_patterns: ["book/**"]
    nb_merge_streams: true
    nb_render_markdown_format: myst
    autodoc_typehints: none
    toc_object_entries_show_parents: hide
    napoleon_use_param: false
    napoleon_use_rtype: false
    napoleon_custom_sections: [[Attributes, params_style]]
    default_role: code
    # An example is copied without its prompts and its output.
    copybutton_prompt_text: '>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    bibtex_reference_style: author_year
    html_title: skewlearn
    html_context: {default_mode: auto}
    templates_path: [book/_templates]
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [install.js, reading.js, slider.js]
    html_theme_options:
      navbar_persistent: []
      use_download_button: false  # tools/launch.py has its own.
