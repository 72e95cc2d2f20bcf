"""Composes training fields from real parts, in far more stains and optics than were seen."""

from typing import Any

import cv2
import numpy as np

from leukemia_tf.features import masks
from leukemia_tf.models import finder
from leukemia_tf.pretraining.materials import SCALE, Materials, Piece, Scene

SIDE = 96
# Composed beyond the field's edge, so that the outline of a cut cell is known.
MARGIN = 16
_WHOLE = SIDE + 2 * MARGIN
_SHEETS, _SHEET_SIDE = 40, 640
_REAL_SHARES = {"crops": 0.14, "eyepiece": 0.15, "bccd": 0.07, "dark_fields": 0.04}


class Composer:
    def __init__(self, materials: Materials, random: np.random.Generator) -> None:
        self._materials, self._random = materials, random
        self._round = [piece for piece in materials.white if piece.is_round]
        self._sheets = [self._sheet() for _ in range(_SHEETS)]

    def field(self, red_cell: float) -> tuple[np.ndarray, np.ndarray, set[int], bool]:
        """Pixels; numbered cells, with the margin; the smudged ones; whether outlines are true."""
        random = self._random
        shares = list(_REAL_SHARES.values())
        kind = random.choice([*_REAL_SHARES, ""], p=[*shares, 1 - sum(shares)])
        # Only the eyepiece's fields are wide enough to be seen from afar.
        if kind and (red_cell > 0.6 * finder.RED_CELL or kind == "eyepiece"):
            scene = self._pick(self._materials.scenes[kind])
            density, cells = self._real(scene, red_cell)
            return self._photographed(density, real=True), cells, set(), scene.outlined
        density, cells = self._red_ground(red_cell), np.zeros((_WHOLE, _WHOLE), np.uint8)
        smudged = self._add_white_cells(density, cells, red_cell)
        if random.random() < 0.12:
            self._add_surround(density, cells)
        return self._photographed(density, real=False), cells, smudged, True

    def _pick(self, items: Any) -> Any:
        return items[self._random.integers(len(items))]

    def _factor(self, sd: float, *shape: int) -> np.ndarray:
        return np.exp(self._random.normal(0, sd, shape)).astype(np.float32)

    def _motion(
        self, source: np.ndarray, target: np.ndarray, zoom: float, squash: float
    ) -> np.ndarray:
        """Takes the point `source` to `target`, with any turn and mirror."""
        turn = cv2.getRotationMatrix2D((0, 0), self._random.uniform(0, 360), zoom)[:, :2]
        turn = np.array([[squash], [1 / squash]]) * turn * [self._random.choice([-1, 1]), 1]
        return np.column_stack([turn, target - turn @ source])

    def _sheet(self) -> np.ndarray:
        """Red cells: sparse or packed, some in rouleaux, with bare patches."""
        random, side = self._random, _SHEET_SIDE
        sheet, pitch = (
            np.zeros((side + 3 * SCALE,) * 2, np.float32),
            SCALE * random.uniform(0.8, 1.2),
        )
        rows, columns = np.mgrid[: side : pitch * 0.87, :side:pitch]
        places = np.column_stack(
            [rows.ravel(), (columns + pitch / 2 * (np.arange(len(rows)) % 2)[:, None]).ravel()]
        )
        places += random.normal(0, random.uniform(0.05, 0.3) * SCALE, places.shape)
        cover = cv2.resize(random.random((7, 7)), (side, side)) + random.uniform(-0.3, 0.7)
        places = places.clip(0, side - 1).astype(int)
        chained, stacking, solid = (
            random.choice([0, 0, 0.4]),
            random.uniform(0, 0.6),
            random.random() < 0.4,
        )
        for place in places[random.random(len(places)) < cover[tuple(places.T)]]:
            step = random.normal(0, 0.3 * SCALE, 2)
            for link in range(random.integers(2, 5) if random.random() < chained else 1):
                cell = np.rot90(self._pick(self._materials.red), int(random.integers(4)))[
                    : 2 * SCALE, : 2 * SCALE
                ]
                cell = (np.minimum(2.5 * cell, 1) if solid else cell) * random.uniform(0.85, 1.15)
                top, left = (place + link * step).clip(0, side).astype(int)
                below = sheet[top : top + len(cell), left : left + cell.shape[1]]
                below[:] = np.maximum(below, cell) + stacking * np.minimum(below, cell)
        return sheet[SCALE:side, SCALE:side].clip(0, 1.8)

    def _red_ground(self, red_cell: float) -> np.ndarray:
        random, sheet = self._random, self._pick(self._sheets)
        shrink = 1 if red_cell >= SCALE / 2 else int(SCALE / red_cell)
        sheet = cv2.resize(sheet, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        self._squash = float(self._factor(0.07))
        motion = self._motion(
            random.uniform(0, len(sheet), 2), np.zeros(2), shrink * red_cell / SCALE, self._squash
        )
        amount = cv2.warpAffine(sheet, motion, (_WHOLE, _WHOLE), borderMode=cv2.BORDER_REFLECT)
        # From pink and crimson through grey and brown to blue.
        colour = np.array([random.uniform(0, 1.5), 1, random.uniform(0.3, 1.4)], np.float32)
        self._red_depth = np.exp(random.uniform(np.log(0.1), np.log(1.1))) * (
            random.random() > 0.08
        )
        return amount[..., None] * (colour * np.float32(self._red_depth))

    def _add_white_cells(self, density: np.ndarray, cells: np.ndarray, red_cell: float) -> set[int]:
        random, room = self._random, (_WHOLE / red_cell) ** 2
        leukemic = random.random() < 0.5
        count = min(
            random.poisson(max(room * random.uniform(0.01, 0.16 if leukemic else 0.04), 1)), 40
        )
        # A nucleus may be barely darker than the red cells, or even paler.
        depth = max(np.exp(random.uniform(np.log(0.28), np.log(1.25))), 0.7 * self._red_depth)
        hue = (
            self._factor(0.3, 3)
            * [1, 1, 0.85]
            * [random.uniform(0.3, 1.3), 1, random.uniform(0.15, 1.3)]
        )
        tints = (
            depth * hue / hue[1],
            depth * hue / hue[1] * self._factor(0.25, 3) * self._factor(0.35),
        )
        size = random.uniform(0.62, 1.1) if leukemic else random.uniform(0.85, 1.15)
        bare_share = random.choice([0, 0.4, 0.9]) * leukemic
        for _ in range(random.poisson(min(room * random.uniform(0, 0.1), 12))):
            tint = (
                tints[0] * self._factor(0.3) if random.random() < 0.8 else random.uniform(1, 3, 3)
            )
            piece = self._pick(self._materials.platelets)
            zoom = min(random.uniform(0.6, 1.15), 0.62 * SCALE / piece.width) * red_cell / SCALE
            self._paste(density, piece, random.uniform(0, _WHOLE, 2), zoom, tint, tint)
        smudged: set[int] = set()
        placed: list[tuple[np.ndarray, float]] = []
        for number in range(1, count + 1):
            piece = self._pick(
                self._round if leukemic and random.random() < 0.9 else self._materials.white
            )
            piece = self._bare(piece) if piece.is_round and random.random() < bare_share else piece
            nuclear, cytoplasmic = (tint * self._factor(0.1) for tint in tints)
            if random.random() < 0.09:
                piece = self._smudge(self._pick(self._round))
                nuclear = cytoplasmic = nuclear * random.uniform(0.3, 1.05)
                smudged.add(number)
            width = piece.width
            least = 1.3 if number in smudged else 0.95
            zoom = red_cell / SCALE * max(size * float(self._factor(0.12)), least * SCALE / width)
            radius, centre = zoom * width / 2, random.uniform(MARGIN - 4, _WHOLE - MARGIN + 4, 2)
            if placed and random.random() < (0.6 if leukemic else 0.2):
                (other, its_radius), angle = self._pick(placed), random.uniform(0, 2 * np.pi)
                gap = (radius + its_radius) * random.uniform(0.78, 1.05)
                centre = other + gap * np.array([np.cos(angle), np.sin(angle)])
            if all(np.hypot(*(centre - at)) > 0.75 * (radius + each) for at, each in placed):
                placed.append((centre, radius))
                self._paste(density, piece, centre, zoom, nuclear, cytoplasmic, cells, number)
        return smudged

    def _bare(self, piece: Piece) -> Piece:
        """A small blast, or any cell at low power: an even disc of nucleus and nothing else."""
        density, nucleus = piece.layers[..., :3], piece.layers[..., 4]
        mean = np.average(density.reshape(-1, 3), 0, nucleus.ravel())
        hull = masks.convex_hull(nucleus > 0.5)
        density = mean + (density - mean) * (nucleus[..., None] * self._random.uniform(0.2, 1))
        soft = cv2.GaussianBlur(hull.astype(np.float32), (0, 0), 0.8)
        return Piece(np.dstack([density, soft, soft]).astype(np.float32))

    def _smudge(self, piece: Piece) -> Piece:
        """A bare nucleus, spread and frayed, often in a haze of what was its cytoplasm."""
        random, layers = self._random, piece.layers
        bare = np.dstack([layers[..., :3], layers[..., 4]])
        bare = cv2.resize(bare, None, fx=random.uniform(1, 1.6), fy=random.uniform(1, 1.6))
        bare = cv2.copyMakeBorder(bare, 18, 18, 18, 18, cv2.BORDER_CONSTANT)
        places = np.dstack([*np.mgrid[: bare.shape[0], : bare.shape[1]][::-1]]).astype(np.float32)
        for grid, reach in ((6, 4), (18, 2.2), (40, 1.2)):
            places += cv2.resize(
                np.float32(random.normal(0, reach, (grid, grid, 2))), bare.shape[1::-1]
            )
        bare = cv2.remap(bare, places, None, cv2.INTER_LINEAR)
        nucleus = bare[..., 3:]
        haze = cv2.GaussianBlur(bare[..., :3] * nucleus, (0, 0), 8) * random.choice([0, 0.3, 0.6])
        # Only the nucleus is the cell's outline, so the haze is pasted just under half opaque.
        cover = np.maximum(nucleus, np.minimum(4 * haze[..., 1:2], 0.49))
        density = bare[..., :3] * nucleus + 2 * haze * (1 - nucleus)
        return Piece(np.dstack([density, cover, cover]).astype(np.float32))

    def _paste(
        self,
        density: np.ndarray,
        piece: Piece,
        centre: np.ndarray,
        zoom: float,
        nuclear: np.ndarray,
        cytoplasmic: np.ndarray,
        cells: np.ndarray | None = None,
        number: int = 0,
    ) -> None:
        reach = int(0.6 * zoom * max(piece.layers.shape[:2])) + 2
        (left, top), (right, bottom) = (
            (centre + side).clip(0, _WHOLE).astype(int) for side in (-reach, reach)
        )
        if right <= left or bottom <= top:
            return
        middle = np.array(piece.layers.shape[1::-1]) / 2
        motion = self._motion(middle, centre - (left, top), zoom, self._squash)
        own, shape = (
            cv2.warpAffine(np.ascontiguousarray(part), motion, (right - left, bottom - top))
            for part in (piece.layers[..., :3], piece.layers[..., 3:])
        )
        cell, nucleus = shape[..., :1], shape[..., 1:]
        own *= (cytoplasmic + nucleus * (nuclear - cytoplasmic)).astype(np.float32)
        density[top:bottom, left:right] += cell * (own - density[top:bottom, left:right])
        if cells is not None:
            cells[top:bottom, left:right][cell[..., 0] > 0.5] = number

    def _add_surround(self, density: np.ndarray, cells: np.ndarray) -> None:
        random = self._random
        radius, angle = random.uniform(50, 300), random.uniform(0, 2 * np.pi)
        centre = _WHOLE / 2 + (radius - random.uniform(10, 55)) * np.array(
            [np.cos(angle), np.sin(angle)]
        )
        outside = np.hypot(*(np.mgrid[:_WHOLE, :_WHOLE] - centre[:, None, None])) > radius
        density[outside], cells[outside] = random.uniform(1.7, 2.4) * self._factor(0.05, 3), 0

    def _real(self, scene: Scene, red_cell: float) -> tuple[np.ndarray, np.ndarray]:
        random, zoom = self._random, red_cell / scene.red_cell
        places = np.argwhere(scene.cells)
        at = self._pick(places)[::-1] if len(places) and random.random() < 0.65 else None
        if at is None:
            at = random.uniform(0.15, 0.85, 2) * scene.cells.shape[::-1]
        motion = self._motion(
            at, _WHOLE / 2 + random.uniform(-36, 36, 2), zoom, float(self._factor(0.04))
        )
        density = cv2.GaussianBlur(np.float32(scene.density), (0, 0), max(0.35 / zoom, 0.3))
        density = cv2.warpAffine(density, motion, (_WHOLE, _WHOLE))
        cells = cv2.warpAffine(scene.cells, motion, (_WHOLE, _WHOLE), flags=cv2.INTER_NEAREST)
        tints = self._factor(0.25) * self._factor(0.15, 2, 3)
        if scene.outlined:  # Then the white cell and its surroundings can change apart.
            tints[0] *= self._factor(0.35) * self._factor(0.3, 3)
        inside = cv2.GaussianBlur(np.float32(cells > 0), (0, 0), 0.7)[..., None] * scene.outlined
        return density * (tints[0] + inside * (tints[1] - tints[0])), cells

    def _photographed(self, density: np.ndarray, real: bool) -> np.ndarray:
        random = self._random
        density = density[MARGIN:-MARGIN, MARGIN:-MARGIN] @ np.float32(
            np.eye(3) + random.normal(0, 0.06, (3, 3))
        )
        for grid, most in ((3, 0.08), (random.integers(8, 48), 0.12 * (random.random() < 0.25))):
            mottle = (
                random.normal(0, 1, (grid, grid, 1))
                * self._factor(0.4, 3)
                * random.uniform(0, most)
            )
            density += cv2.resize(np.float32(mottle), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        light = random.uniform(150, 275) * self._factor(random.choice([0.03, 0.14]), 3)
        pixels = (light + 24) * np.exp(-density) - 24
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.3, 0.7 if real else 1.2))
        pixels += (
            random.choice([0, 1.5])
            * random.random()
            * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1.3))
        )
        pixels += random.standard_normal(pixels.shape, np.float32) * random.uniform(0, 2.2) ** 2
        picture = np.ascontiguousarray(pixels.clip(0, 255), np.uint8)
        if random.random() < 0.1:
            (x, y), ink = (
                random.integers(0, SIDE - 10, 2).tolist(),
                random.choice([0, 0, 255], 3).tolist(),
            )
            cv2.rectangle(
                picture, (x, y), (x + random.integers(10, 50), y + random.integers(4)), ink, -1
            )
            cv2.putText(picture, "20 um", (x, y - 2), 0, random.uniform(0.2, 0.5), ink)
        return picture
