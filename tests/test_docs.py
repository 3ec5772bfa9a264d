"""Runs every example in the README and the docs."""

import json
import re
import shlex
from pathlib import Path

import pytest

from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Added to each command, to make it quick.
BRIEFLY = {
    "check": "--examples 1",
    "certify": "--scale 0.05 --law op.*",
    "export": "--scale 0.05",
    "hunt": "--trials 2 --cases 10",
    "tune": "--trials 1 --steps 2 --jobs 1",
    "train": "--layers 1 --width 8 --context 8 --schedule-steps 120",
    "bench": "--size tiny --rounds 1 --threads 1 --workload matmul.square",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh") + blocks(page, "yaml"))
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"(?:^|run: |&& )tapelaws (.*)", lines, re.MULTILINE)
        if "--load" not in line  # Those are run by tests/cli/test_extending.py.
    ]


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)


def tutorial():
    pytest.importorskip("torch")
    return blocks(ROOT / "docs/certifying.md", "python")[0]


@pages_with(None)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pages_with(lambda page: blocks(page, "python"))
def test_the_python_examples_run(page, tmp_path):
    passing = (block for block in blocks(page, "python") if not block.endswith("# raises\n"))
    run = python("-c", "\n".join(passing), cwd=tmp_path)
    assert run.returncode == 0, run.stderr


@pages_with(commands)
def test_the_commands_run(page, cli):
    for folder in ("examples", "docs"):
        Path(folder).symlink_to(ROOT / folder)
    Path("mine.py").write_text((ROOT / "examples/tiny_autodiff.py").read_text())
    for name in ("book.txt", "notes.txt"):
        Path(name).write_text((ROOT / "LICENSE").read_text() * 30)
    if page.name == "searches.md":
        cli("shards", "make", "book.txt", "--out", "data")
    for command in commands(page):
        status, output, errors = cli(*command, *briefly(command))
        # Whether one run is slower than the last is the machine's doing.
        assert status == 0 or (status == 1 and "--compare" in command), (command, output, errors)


def briefly(command):
    alone = ["--peer", "none"] if command[0] == "bench" and "--peer" not in command else []
    return [*BRIEFLY.get(command[0], "").split(), *alone]


def test_the_cases_run(cli):
    cases = [block for page in PAGES for block in blocks(page, "json") if '"kind"' in block]
    assert cases
    for case in cases:
        Path("case.json").write_text(case)
        assert cli("run", "case.json")[0] == 0


@pytest.mark.parametrize("session", blocks(ROOT / "README.md", "console"), ids=lambda text: text.split()[2])
def test_the_failures_in_the_readme_are_real(cli, session):
    command, shown = session.split("\n", 1)
    if "torch" in command:
        pytest.importorskip("torch")
    assert shown in cli(*shlex.split(command)[2:])[1]


def test_the_kernels_failure_in_the_readme_is_real(tmp_path):
    pytest.importorskip("torch")
    example, shown = (blocks(ROOT / "README.md", kind)[0] for kind in ("python", "text"))
    errors = python("-c", example, cwd=tmp_path, OMP_NUM_THREADS="1").stderr
    assert [part for part in shown.split("  ...\n") if part not in errors] == []


def test_the_answers_on_the_page_of_the_pipe_are_right(cli):
    page = ROOT / "docs/pipe.md"
    requests = [block for block in blocks(page, "json") if '"kind"' in block]
    for request, answer in zip(requests, blocks(page, "text"), strict=True):
        Path("case.json").write_text(request)
        printed = f"read line; echo '{json.dumps({'name': 'page'})}'; read line; echo '{answer.strip()}'"
        shown, right = (
            json.loads(cli("run", "case.json", *more)[1]) for more in (["--command", printed], [])
        )
        for key, tensors in shown.items():
            assert [x or y for x, y in zip(tensors, right[key], strict=True)] == right[key]


def test_the_tutorial_fails_until_its_fault_is_fixed(cli):
    Path("unmended.py").write_text(tutorial())
    Path("mended.py").write_text(tutorial().replace("b.detach()", "b"))
    statuses = [cli("certify", f"{name}:backend", "--law", "op.mul")[0] for name in ("unmended", "mended")]
    assert statuses == [1, 0]


def test_the_waiver_waives(cli):
    pytest.importorskip("mlx")
    [waivers] = blocks(ROOT / "docs/findings.md", "toml")
    Path("waivers.toml").write_text(waivers)
    command = ("certify", "mlx", "--law", "op.pow", "--seed", 0, "--dtype", "float32")
    assert [cli(*command)[0], cli(*command, "--waivers", "waivers.toml")[0]] == [1, 0]


def test_the_report_and_the_failure_of_the_kernel_guide_are_real(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    [example], (report, failure) = (blocks(ROOT / "docs/kernels.md", kind) for kind in ("python", "text"))
    exec(example, {})
    assert capsys.readouterr().out == report
    fault = "slope[:, gate.shape[1] // 64 * 64 or gate.shape[1] :] = 0"
    with pytest.raises(AssertionError) as raised:
        exec(example.replace("return (g *", f"{fault}; return (g *"), {})
    assert str(raised.value).split("reproduce")[0] == failure.split("reproduce")[0]
