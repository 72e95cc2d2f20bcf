import json

from leukemia_tf.reports.audit_report import write_audit
from tests.lab_files import load, picture, save, write


def test_the_page_shows_copies_conflicts_and_bad_files_with_names_as_text(tmp_path):
    root = write(tmp_path / "lab", "train/a/1.png", "train/a/2.png", "test/<b>x/3.png")
    save(root / "test/a/flipped.jpg", picture("train/a/1.png")[::-1])
    save(root / "test/<b>x/twin.bmp", picture("train/a/2.png"))
    (root / "test/a/empty.png").write_bytes(b"")

    page = write_audit(load(root, "folder/splits", skip_bad=True), tmp_path / "out").read_text()
    result = json.loads((tmp_path / "out/audit.json").read_text())
    assert result["duplicates"] == [
        ["test/<b>x/twin.bmp", "train/a/2.png"],
        ["test/a/flipped.jpg", "train/a/1.png"],
    ]
    assert result["conflicting_labels"] == result["duplicates"][:1]
    assert result["unreadable"] == [{"image": "test/a/empty.png", "cause": "the file is empty"}]
    assert result["groups_across_official_splits"][0]["official_splits"] == ["test", "train"]
    assert page.count("data:image/jpeg") == 4
    assert page.count("the file is empty") == 1
    assert "2 identical images: different labels" in page
    assert "<b>x" not in page and "&lt;b&gt;x" in page
