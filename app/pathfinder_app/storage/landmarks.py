"""Imported points: somas and synapses, z,y,x in nm. An import takes the place of the last of its kind."""

import numpy as np
import sqlalchemy as sa

from pathfinder_app.names import Landmark
from pathfinder_app.storage.postgres import write_in_turn
from pathfinder_app.storage.tables import landmarks


def save_landmarks(database: sa.Engine, kind: Landmark, points_nm: np.ndarray) -> None:
    with database.begin() as connection:
        write_in_turn(connection, landmarks)
        row = {"kind": kind, "points": points_nm.astype("<f8").tobytes()}
        newest = connection.execute(landmarks.insert().returning(landmarks.c.id), row).scalar_one()
        connection.execute(landmarks.delete().where(landmarks.c.kind == kind, landmarks.c.id < newest))


def latest_import_id(database: sa.Engine) -> int | None:
    with database.begin() as connection:
        return connection.scalar(sa.select(sa.func.max(landmarks.c.id)))


def read_landmarks(database: sa.Engine, kind: Landmark) -> np.ndarray:
    with database.begin() as connection:
        stored = connection.scalar(sa.select(landmarks.c.points).where(landmarks.c.kind == kind))
    return np.frombuffer(stored or b"", "<f8").reshape(-1, 3)
