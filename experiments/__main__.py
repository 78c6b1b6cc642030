"""Run every experiment, each in a process of its own, with the options given here."""

import subprocess
import sys
from pathlib import Path

for script in sorted(Path(__file__).parent.glob("[a-z]*.py")):
    if "Study.from_command_line(" in script.read_text("utf-8"):
        command = [sys.executable, "-m", f"experiments.{script.stem}", *sys.argv[1:]]
        subprocess.run(command, check=True)
        if {"-h", "--help"} & set(sys.argv):
            break
