"""benchmarks.overhead for every other framework, in the environments that `make test-frameworks` builds."""

import subprocess

from benchmarks.harness import ROOT


def main() -> None:
    timed = {"langchain"}
    for pins in sorted((ROOT / "tests" / "environments").glob("*current.txt")):
        python = ROOT / ".envs" / pins.stem / "bin" / "python"
        named = pins.read_text().splitlines()[0].partition(":")[2].replace("-", "_").replace(",", " ").split()
        names = [name for name in named if name not in timed and (ROOT / f"benchmarks/calls/{name}.py").exists()]
        timed.update(names)
        if names and not python.exists():
            print(f"{', '.join(names)}: run `make test-frameworks` first")
        elif names:
            subprocess.run([python, "-m", "benchmarks.overhead", *names], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
