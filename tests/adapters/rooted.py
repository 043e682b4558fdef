"""What the tests of frameworks' own file tools share."""

from pathlib import Path

from tests.support import rules


def only_in_scratch(govern, argument):
    """Gives a root with two folders, away from the working folder. The Charter permits writes in one."""
    root = Path("elsewhere").resolve()
    for name in ("prod", "scratch"):
        (root / name).mkdir(parents=True)
    permitted = f"{{args.{argument}: {{under: '{root}/scratch'}}}}"
    govern(rules(f"rules: [{{action: '*', unless: {permitted}, then: block}}]"), on_refusal="tell")
    return root


def written(root):
    return [str(path.relative_to(root)) for path in root.glob("*/*")]
