"""Types guides in order, in one folder, as a reader would.

A block with a file's name as its title is saved. A `sh` block is run, and a `text` block after it
holds lines that it prints. A block titled "fragment" needs a key or a service, and is left out.
"""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from tests.manual.parsing import file_name, tokens
from tests.support.needs import ROOT
from tests.support.waiting import wait_for


class Shell:
    """Keeps exported variables from one block to the next."""

    def __init__(self, folder, server):
        self.folder, self._url = folder, server.url
        self._env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        (folder / ".variables").touch()

    def run(self, block):
        script = f". ./.variables\n{block}export -p > .variables"
        return subprocess.run(
            ["bash", "-ec", script.replace("http://127.0.0.1:8931", self._url)],
            cwd=self.folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def expect(self, block, shown):
        """It is typed again until it does, since a notice takes a while."""
        lines = [" ".join(line.split()) for line in shown.splitlines() if line != "..."]
        outputs = []

        def prints_them():
            outputs.append(self.run(block).stdout)
            return all(line in " ".join(outputs[-1].split()) for line in lines)

        try:
            wait_for(prints_them, timeout_s=90, interval_s=1)
        except AssertionError:
            raise AssertionError(f"{block}should print\n{shown}but gave\n{outputs[0]}") from None


def walk(guides, folder, server):
    shell = Shell(folder, server)
    for guide in guides:
        blocks = [one for one in tokens(ROOT / "docs" / "guides" / f"{guide}.md") if one.info]
        for block, following in pairwise([*blocks, None]):
            if name := file_name(block):
                (folder / name).write_text(block.content, "utf-8")
            elif block.info == "sh" and following and following.info == "text":
                shell.expect(block.content, following.content)
            elif block.info == "sh":
                done = shell.run(block.content)
                assert done.returncode == 0, f"{guide}: {block.content}{done.stdout}"
