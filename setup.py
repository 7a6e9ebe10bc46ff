"""Installs the .pth file by which the launcher reaches a Python that has lost its PYTHONPATH, or ignores it."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# It puts the launcher's `sitecustomize` first on the path. The package is found, but not imported.
UNDER_THE_LAUNCHER = """
for finder in sys.meta_path:
    package = hasattr(finder, "find_spec") and finder.find_spec("autogen_policies", None)
    if package and package.origin:
        sys.path.insert(0, os.path.join(os.path.dirname(package.origin), "launcher", "startup"))
        break
"""
PTH = f"""# Does nothing, except in a command that `autogen-policies run` has started.
import os, sys; "AUTOGEN_POLICIES_LAUNCHES" in os.environ and exec({UNDER_THE_LAUNCHER!r})
"""


class BuildWithPth(build_py):
    def run(self):
        super().run()
        # An editable install ships nothing from the build folder, and takes its files from this one.
        root = Path(self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib)
        root.mkdir(parents=True, exist_ok=True)
        (root / "autogen_policies.pth").write_text(PTH, encoding="ascii")


setup(cmdclass={"build_py": BuildWithPth})
