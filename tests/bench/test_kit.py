"""The libraries of ./dev kit, from the environment that ./dev made."""

import tarfile
import tempfile
import unittest
from pathlib import Path

import kit


@unittest.skipUnless(kit.ENV.is_dir(), "./dev has made no environment here")
class Libraries(unittest.TestCase):
    def test_are_packed_with_their_links_and_headers(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder) / kit.ARCHIVE.name
            kit.pack_libraries(archive)
            self.assertLess(archive.stat().st_size, kit.MOST_BYTES)
            with tarfile.open(archive) as tar:
                members = {member.name: member for member in tar}
        headers = {name: name for name in ("png", "sqlite3", "utf8proc", "zip")}
        for library, header in (headers | {"jpeg": "jpeglib", "exif": "libexif/exif-data"}).items():
            self.assertTrue(members[f"lib/lib{library}.so"].issym())
            self.assertIn(f"include/{header}.h", members)
        self.assertTrue(members["lib/libstdc++.so.6"].isfile())  # kit_build.py has Python load it.
