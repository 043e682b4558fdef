"""`under` on file tools that have a root of their own."""

import os
from pathlib import Path

import pytest
from langchain_core.tools import BaseTool, tool

from tests.adapters.langchain.driver import Scripted, request
from tests.support import rules
from xybern import PolicyBlocked

FILES_DIR = "set by a test"


@pytest.fixture
def root(tmp_path):
    for name in ("prod", "scratch"):
        (tmp_path / "root" / name).mkdir(parents=True)
    (tmp_path / "root/link").symlink_to("prod")
    return (tmp_path / "root").resolve()


def only(how, folder):
    return rules(f"rules: [{{action: write_file, {how}: {{args.file_path: {{under: '{folder}'}}}}, then: block}}]")


def written(root):
    return sorted(str(Path(at, name).relative_to(root)) for at, _, names in os.walk(root) for name in names)


def deep_agent_writes(backend, *paths):
    from deepagents import create_deep_agent

    model = Scripted(calls=[("write_file", {"file_path": path, "content": "x"}) for path in paths])
    return create_deep_agent(model, backend=backend).invoke(request("Tidy up."))


@pytest.mark.parametrize(("how", "folder"), [("when", "prod"), ("unless", "scratch")])
def test_a_toolkits_paths_start_from_its_root(govern, root, how, folder):
    toolkit = pytest.importorskip("langchain_community.tools.file_management")
    govern(only(how, root / folder))
    write = toolkit.WriteFileTool(root_dir=str(root))
    write.invoke({"file_path": "scratch/a", "text": "x"})
    for path in ("prod/b", "scratch/../prod/c", "link/d", f"{root}/prod/e"):
        with pytest.raises(PolicyBlocked):
            write.invoke({"file_path": path, "text": "x"})
    assert written(root) == ["scratch/a"]


@pytest.mark.parametrize("by_real_name", [True, False])
@pytest.mark.parametrize(("how", "folder"), [("when", "prod"), ("unless", "scratch")])
def test_a_virtual_folder_is_known_by_either_name(govern, root, how, folder, by_real_name):
    backends = pytest.importorskip("deepagents.backends")
    govern(only(how, root / folder if by_real_name else f"/{folder}"), on_refusal="tell")
    backend = backends.FilesystemBackend(root, virtual_mode=True)
    deep_agent_writes(backend, "/prod/a", "prod/b", "/link/c", "//prod/d", "\\prod\\e", "/scratch/f", "scratch/g")
    assert written(root) == ["scratch/f", "scratch/g"]


@pytest.mark.parametrize(("how", "folder"), [("when", "prod"), ("when", "./prod"), ("unless", "scratch")])
def test_a_rules_relative_folder_is_looked_for_under_the_root_too(govern, root, how, folder):
    toolkit = pytest.importorskip("langchain_community.tools.file_management")
    backends = pytest.importorskip("deepagents.backends")
    Path(folder).mkdir()
    govern(only(how, folder), on_refusal="tell")
    write = toolkit.WriteFileTool(root_dir=str(root))
    write.invoke({"file_path": "scratch/a", "text": "x"})
    for path in ("prod/b", f"{root}/prod/c"):
        with pytest.raises(PolicyBlocked):
            write.invoke({"file_path": path, "text": "x"})
    deep_agent_writes(backends.FilesystemBackend(root, virtual_mode=True), "/prod/d", "/scratch/e")
    assert written(root) == ["scratch/a", "scratch/e"]


def test_a_backend_that_is_not_virtual_is_given_absolute_paths(govern, root):
    backends = pytest.importorskip("deepagents.backends")
    govern(only("when", root / "prod"), on_refusal="tell")
    backend = backends.FilesystemBackend(root, virtual_mode=False)
    deep_agent_writes(backend, f"{root}/prod/a", f"{root}/prod/b".lstrip("/"), f"{root}/scratch/c")
    assert written(root) == ["scratch/c"]


def test_each_route_of_a_composite_backend_has_its_own_root(govern, root):
    backends = pytest.importorskip("deepagents.backends")
    govern(only("when", root / "prod"), on_refusal="tell")
    routes = {"/disk/": backends.FilesystemBackend(root, virtual_mode=True)}
    backend = backends.CompositeBackend(backends.StateBackend(), routes)
    state = deep_agent_writes(backend, "/disk/prod/a", "disk/scratch/b", "/prod/c")
    assert (written(root), list(state["files"])) == (["scratch/b"], ["/prod/c"])


def test_files_kept_in_state_are_known_by_name(govern):
    backends = pytest.importorskip("deepagents.backends")
    govern(only("when", "/prod"), on_refusal="tell")
    assert list(deep_agent_writes(backends.StateBackend(), "/prod/a", "prod/b", "notes/c")["files"]) == ["/notes/c"]


def test_a_programs_own_tool_may_have_a_root(govern, root):
    class Writer(BaseTool):
        name: str = "write_file"
        description: str = "Write a file."
        base_dir: Path

        def _run(self, file_path: str) -> None:
            (self.base_dir / file_path).touch()

    govern(only("when", root / "prod"))
    Writer(base_dir=root).invoke({"file_path": "scratch/a"})
    with pytest.raises(PolicyBlocked):
        Writer(base_dir=root).invoke({"file_path": "prod/b"})
    assert written(root) == ["scratch/a"]


def test_a_root_may_be_a_variable_of_the_tools_module(govern, root, monkeypatch):
    @tool
    def write_file(file_path: str) -> None:
        """Write a file."""
        Path(FILES_DIR, file_path).touch()

    monkeypatch.setitem(globals(), "FILES_DIR", str(root))
    govern(only("when", root / "prod"))
    write_file.invoke({"file_path": "scratch/a"})
    with pytest.raises(PolicyBlocked):
        write_file.invoke({"file_path": "prod/b"})
    assert written(root) == ["scratch/a"]


def test_a_file_name_is_in_the_directory_that_comes_with_it(govern, root, monkeypatch):
    @tool
    def save(directory: str, filename: str) -> None:
        """Write a file."""
        Path(directory, filename).touch()

    govern(rules(f"rules: [{{action: save, unless: {{args.filename: {{under: '{root}/scratch'}}}}, then: block}}]"))
    monkeypatch.chdir(root)
    save.invoke({"directory": "scratch", "filename": "a"})
    with pytest.raises(PolicyBlocked):
        save.invoke({"directory": "prod", "filename": "scratch"})
    assert written(root) == ["scratch/a"]
