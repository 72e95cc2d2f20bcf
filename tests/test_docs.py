import re
from pathlib import Path

from leukemia_tf.runs.flagfiles import recipe_files

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*/*.md")]


def test_the_python_page_runs(smears, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cells").symlink_to(smears)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert names["score"]["value"] > 0.8
    assert len(names["answers"]) == 72
    assert names["answer"]["predicted"] == names["answers"]["predicted"][0] == "blast"
    assert names["picture"].shape[1] > names["picture"].shape[0]


def test_every_link_and_every_named_page_exists():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"(?<!\")\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    links += [
        ROOT / target
        for recipe in recipe_files().values()
        for target in re.findall(r"docs/\w+\.md", recipe.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []
