"""Stand-ins for Slurm's programs. They log their calls, and answer what the test has set."""

from pathlib import Path

_PROGRAM = """#!/bin/bash
name=${0##*/}; cd "${0%/*}"
printf '%s\\0' "$@" > $name.arguments
if [ $name = sbatch ]; then cat > script; env > environment; fi
[ -e $name.error ] && { cat $name.error >&2; exit 1; }
cat $name.output 2>/dev/null || true
"""


class FakeSlurm:
    def __init__(self, folder: Path, forget_answers):
        self.folder = folder
        self._forget_answers = forget_answers
        folder.mkdir()
        for name in ("sbatch", "squeue", "sacct", "scancel", "scontrol"):
            (folder / name).write_text(_PROGRAM)
            (folder / name).chmod(0o755)
        self.answer("sbatch", "41")
        self.set_job("PENDING", reason="Priority")

    def answer(self, program, output="", error=None):
        (self.folder / f"{program}.output").write_text(f"{output}\n")
        (self.folder / f"{program}.error").unlink(missing_ok=True)
        if error:
            (self.folder / f"{program}.error").write_text(error)
        self._forget_answers()

    def set_job(self, state, reason="None", left="1:00:00", limit="1:00:00"):
        self.answer("squeue", f"41|{state}|{left}|{limit}|{reason}")

    def arguments(self, program):
        """Those of its latest call, or None."""
        path = self.folder / f"{program}.arguments"
        return path.read_text().split("\0")[:-1] if path.exists() else None

    @property
    def script(self):
        return self.folder / "script"
