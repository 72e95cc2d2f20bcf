"""What a tool found in its input, for the user to check before any long work."""

from leukemia_tf.catalogue.catalogue import Catalogue

_MOST_NAMED = 10


def describe(catalogue: Catalogue, record: str = "run.json") -> str:
    table = catalogue.table
    counts = table["label"].value_counts().sort_index()
    width = max(map(len, counts.index))
    lines = [f"{len(table):,} images in {catalogue.root}:"]
    lines += [f"  {name:<{width}} {count:>8,}" for name, count in counts.items()]
    return "\n".join(lines + catalogue.notes + left_out_lines(catalogue.left_out, record))


def left_out_lines(left_out: list[dict[str, str]], record: str = "") -> list[str]:
    """`record` is the file that lists them all."""
    lines = [f"Left out {entry['image']}: {entry['cause']}" for entry in left_out]
    if not record or len(lines) <= _MOST_NAMED:
        return lines
    return [*lines[:_MOST_NAMED], f"{len(lines):,} are left out in all; {record} lists them."]
