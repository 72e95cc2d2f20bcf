"""How many actions a simulated user needs in `review`, and how quickly it answers at scale.

    python benchmarks/review.py HOPKINS

The user knows the true labels. They take the class whose waiting cells are least sure, correct its
page, accept the rest, and stop once 95% of all labels, confirmed or suggested, are right.
Choosing a class, selecting a cell, ending a run of cells, a label's key and accepting are an
action each.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.other_labs import typed_cells
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.review.session import Session
from leukemia_tf.runs.folder import Run


def settled(session: Session) -> Session:
    while not session.is_settled:
        time.sleep(0.005)
    return session


def simulate(session: Session) -> None:
    classes = {each.name: each.id for each in session.store.classes()} | {"smudge": 0}
    ids = np.array(list(session.board.cells))
    truth = {
        cell["id"]: classes[cell["image"].partition("/")[0]]
        for cell in session.described(ids.tolist())
    }
    actions, column = 0, session.board.columns
    while True:
        now = np.where(column["label"] >= 0, column["label"], column["suggested"])[ids]
        right = np.mean(now == [truth[id] for id in ids])
        print(
            f"{actions} actions: {right:.1%} right, {(column['label'][ids] >= 0).sum()} confirmed"
        )
        if right >= 0.95:
            return
        pages = {
            group: session.board.page("suggested", group, -1, 0)[0] for group in set(now.tolist())
        }
        group = max(pages, key=lambda each: np.sum(1 - column["confidence"][pages[each]]))
        wanted = np.array([truth[id] for id in pages[group]])
        for label in set(wanted.tolist()) - {group}:
            edges = np.flatnonzero(np.diff(np.r_[0, wanted == label, 0]))
            actions += np.minimum(np.diff(edges)[::2], 2).sum() + 1
        actions += 2
        session.label({id: truth[id] for id in pages[group]}, dict.fromkeys(pages[group], group))
        settled(session)


def at_scale(session: Session, count: int = 50_000) -> None:
    """The same cells many times over, half of them confirmed."""
    real = list(session.board.cells.values())
    old, features, _ = session.intake.embed(real)
    session.store.add_files({f"{n}": [""] for n in range(count - len(real))}, False)
    cells = session.store.cells("content", map(str, range(count - len(real))))
    session.intake.paths |= {cell.content: session.intake.paths[real[0].content] for cell in cells}
    rows = np.arange(len(cells)) % len(real)
    session.board.place(cells, old[rows], features[rows])
    session.label(
        {
            cell.id: 1 + int(old[row].argmax())
            for cell, row in zip(cells[::2], rows[::2], strict=True)
        },
        {},
    )
    settled(session)
    times = []
    for _ in range(10):
        moments = [time.monotonic()]
        ids = session.board.page("suggested", 1 + int(old[0].argmax()), -1, 0)[0]
        session.described(ids), session.state(-1)
        moments.append(time.monotonic())
        session.label(dict.fromkeys(ids, 1), {}), session.state(-1)
        moments.append(time.monotonic())
        settled(session)
        times.append(np.diff([*moments, time.monotonic()]))
    print(
        "{:,} cells: a page {:.0f} ms, relabelling {:.0f} ms, learning {:.0f} ms".format(
            count, *1000 * np.median(times, 0)
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cells = typed_cells(Path(sys.argv[1])).sample(1000, random_state=0)
        for number, (path, label) in enumerate(cells[["path", "label"]].to_numpy()):
            (Path(folder) / "cells" / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path(folder) / "cells" / label / f"{number}.jpg")
        session = Session(DataSpec(f"{folder}/cells"), Run.open("builtin"), Path(folder))
        simulate(settled(session))
        at_scale(session)
        session.close()
