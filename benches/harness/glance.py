"""Many images in the real Glance. They go straight into its database, as its API takes minutes."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .labs import OpenStack
from .signing import SignedIds

# Of fixtures/gpu-cloud: a public image with the usual properties.
MODEL_IMAGE = "00000000-0000-4000-8000-000000000002"
IMAGE_COLUMN = {"images": "id", "image_properties": "image_id", "image_locations": "image_id"}


def copy_rows(db: sqlite3.Connection, table: str, ids: SignedIds) -> None:
    column = IMAGE_COLUMN[table]
    for model in db.execute(f"SELECT * FROM {table} WHERE {column} = ?", [MODEL_IMAGE]).fetchall():
        values = ", ".join(f":{name}" for name in dict(model))
        rows = (dict(model) | {"id": None} | {column: image} for image in ids)
        db.executemany(f"INSERT INTO {table} VALUES ({values})", rows)


@contextmanager
def seeded_images(lab: OpenStack, ids: SignedIds) -> Iterator[None]:
    with closing(sqlite3.connect(Path(lab["RUN_DIR"]) / "glance.db", timeout=60)) as db:
        db.row_factory = sqlite3.Row
        with db:
            for table in IMAGE_COLUMN:
                copy_rows(db, table, ids)
            db.executemany(
                "UPDATE image_properties SET value = ?2 WHERE image_id = ?1 AND name = 'digest'",
                ids.items(),
            )
        try:
            yield
        finally:
            with db:
                for table, column in IMAGE_COLUMN.items():
                    db.executemany(f"DELETE FROM {table} WHERE {column} = ?", zip(ids))
