"""Run as a notebook's kernel starts, so that its figures get their records."""


def _start() -> None:  # A function, so that the notebook inherits no imports.
    import runpy
    from pathlib import Path

    from IPython import get_ipython

    records = runpy.run_path(str(Path(__file__).with_name("figure_records.py")))
    records["load_ipython_extension"](get_ipython())


_start()
