"""Small scripts that stand in for other programs."""

import sys
import tempfile
import unittest
from pathlib import Path


class WithScripts(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def script(self, name: str, code: str) -> str:
        path = self.folder / name
        path.write_text(f"#!{sys.executable}\n{code}")
        path.chmod(0o755)
        return str(path)
