"""Finds edits to a picture that leave the things asked about as they are."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.vision.boxes import area, covered_share, whole_pixels
from vqar_pipeline.vision.edits import Edit
from vqar_pipeline.vision.regions import Regions

# A detection this unsure still keeps edits away, and one must be this sure to be edited.
POSSIBLE, SURE = 0.1, 0.7
# In shares of the picture's sides: the gap around what is protected, since boxes are not exact.
MARGIN = 0.01
# Of a patch, the largest first. The smallest is 1.5% of the picture.
PATCHES = [
    [(0.4, 0.4), (0.55, 0.28), (0.28, 0.55)],
    [(0.3, 0.3), (0.45, 0.2), (0.2, 0.45)],
    [(0.22, 0.22), (0.35, 0.14), (0.14, 0.35)],
    [(0.17, 0.17), (0.3, 0.1), (0.1, 0.3)],
    [(0.125, 0.125), (0.25, 0.06), (0.06, 0.25)],
]
PLACES = 13  # along each side
# Shares of the picture's area. A smaller object is no test, and a larger one is the scene.
MASKABLE = (0.004, 0.25)
LEAST_DONATED = 0.02
MOST_OVERLAP = 0.1


@dataclass
class Scene:
    image_id: str
    digest: str
    regions: Regions
    score_floor: float

    def objects(self) -> np.ndarray:
        return self.regions.scores >= np.maximum(self.regions.background, self.score_floor)

    def related(self, labels: Collection[int]) -> np.ndarray:
        return self.objects() & np.isin(self.regions.labels, list(labels))

    def possibly(self, labels: Collection[int]) -> np.ndarray:
        """The boxes that may hold a thing with one of these labels."""
        named = np.isin(self.regions.labels, list(labels))
        return self.regions.boxes[named & (self.objects() | (self.regions.scores >= POSSIBLE))]

    def scale(self) -> np.ndarray:
        return np.array(self.regions.image_size * 2, float)

    def shares(self) -> np.ndarray:
        return area(self.regions.boxes / self.scale())

    def with_margin(self, boxes: np.ndarray) -> np.ndarray:
        return boxes + MARGIN * self.scale() * [-1, -1, 1, 1]


Finder = Callable[[set[int]], Edit | None]  # of the labels that must stay as they are


def plan_edits(
    scene: Scene,
    named: Mapping[str, set[int]],
    donors: Sequence[Scene],
    label_names: Sequence[str],
    draw: Random,
) -> dict[str, list[Edit]]:
    """By question, given the labels that each names. One without a safe edit is absent."""
    donors = [donor for donor in donors if donor.digest != scene.digest]
    found: dict[str, list[Edit]] = {question: [] for question in named}
    mask, swap = (
        partial(_mask, scene, label_names, draw),
        partial(_swap, scene, donors, label_names, draw),
    )
    for find in (mask, swap):
        for questions, edit in _shared(named, find):
            for question in questions:
                found[question].append(edit)
    control = Edit("control", seed=draw.randrange(4))
    digests = {donor.image_id: donor.digest for donor in donors}

    def keyed(edit: Edit) -> Edit:
        pixels = edit._replace(label="", donor=digests.get(edit.donor or ""))
        return edit._replace(key=f"{edit.kind} {fingerprint([scene.digest, pixels])}")

    return {
        question: [*map(keyed, [*edits, control, _remove(scene, named[question], label_names)])]
        for question, edits in found.items()
        if edits
    }


def _shared(named: Mapping[str, set[int]], find: Finder) -> Iterator[tuple[list[str], Edit]]:
    """Few edits that serve all the questions, since each costs a pass of the vision tower."""
    waiting = list(named)
    while waiting:
        served, labels, edit = list[str](), set[int](), None
        for question in waiting:
            wider = labels | named[question]
            if found := edit if wider == labels else find(wider):
                served, labels, edit = [*served, question], wider, found
        if edit is None:
            return
        yield served, edit
        waiting = [question for question in waiting if question not in served]


def _mask(scene: Scene, label_names: Sequence[str], draw: Random, labels: set[int]) -> Edit | None:
    boxes, protected, shares = scene.regions.boxes, scene.possibly(labels), scene.shares()
    fits = (scene.regions.scores >= SURE) & (shares >= MASKABLE[0]) & (shares <= MASKABLE[1])
    fits &= covered_share(boxes, scene.with_margin(protected)) <= MOST_OVERLAP
    if not fits.any():
        return None
    region = draw.choices(fits.nonzero()[0], shares[fits].tolist())[0]
    touching = protected[covered_share(protected, boxes[[region]]) > 0]
    label, box = label_names[scene.regions.labels[region]], whole_pixels(boxes[region])
    return Edit("masked", "", label, (box,), tuple(map(whole_pixels, touching)))


def _swap(
    scene: Scene,
    donors: Sequence[Scene],
    label_names: Sequence[str],
    draw: Random,
    labels: set[int],
) -> Edit | None:
    if (place := _place_for_a_patch(scene, labels, draw)) is None:
        return None
    # Never a person, of whom "he" or "anyone" could then be asked.
    barred = labels | {n for n, name in enumerate(label_names) if name == "person"}
    offers = [_an_object, _some_background]
    for offer in draw.sample(offers, 2):
        for donor in donors:
            if given := offer(donor, barred, place):
                box, label = given
                target = (
                    place * scene.scale() if label is None else _fitted(box, place * scene.scale())
                )
                name = "background" if label is None else label_names[label]
                return Edit(
                    "swapped",
                    "",
                    name,
                    (whole_pixels(target),),
                    (),
                    donor.image_id,
                    whole_pixels(box),
                )
    return None


def _place_for_a_patch(scene: Scene, labels: set[int], draw: Random) -> np.ndarray | None:
    """Clear too of small things that touch the named ones, like the frisbee in a man's hand."""
    named, objects = scene.possibly(labels), scene.regions.boxes[scene.objects()]
    small = area(objects) <= area(named).max() / 3
    attached = objects[small & (covered_share(objects, scene.with_margin(named)) > 0)]
    taken = np.r_[scene.with_margin(named), attached] / scene.scale()
    for sizes in PATCHES:
        if len(free := _free_places(sizes, taken)):
            return free[draw.randrange(len(free))]
    return None


def _free_places(sizes: Sequence[tuple[float, float]], taken: np.ndarray) -> np.ndarray:
    """Boxes of these sizes that touch nothing `taken`, all in shares of the picture."""
    steps = np.stack(np.meshgrid(*[np.linspace(0, 1, PLACES)] * 2), -1).reshape(-1, 2)
    corners = [(steps * (1 - np.array(size)), np.array(size)) for size in sizes]
    boxes = np.concatenate([np.c_[corner, corner + size] for corner, size in corners])
    return boxes[covered_share(boxes, taken) == 0] if len(taken) else boxes


def _an_object(
    donor: Scene, barred: set[int], _: np.ndarray
) -> tuple[np.ndarray, int | None] | None:
    regions, unwanted = donor.regions, donor.possibly(barred)
    fits = (regions.scores >= SURE) & (donor.shares() >= LEAST_DONATED)
    if len(unwanted):
        fits &= covered_share(regions.boxes, unwanted) == 0
    return (
        (regions.boxes[fits.argmax()], int(regions.labels[fits.argmax()])) if fits.any() else None
    )


def _some_background(
    donor: Scene, _: set[int], place: np.ndarray
) -> tuple[np.ndarray, int | None] | None:
    taken = donor.with_margin(donor.possibly(donor.regions.labels.tolist())) / donor.scale()
    free = _free_places([tuple(place[2:] - place[:2])], taken)
    return (free[len(free) // 2] * donor.scale(), None) if len(free) else None


def _fitted(box: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The largest box of the first one's shape, in the middle of the second."""
    sides = box[2:] - box[:2]
    half, middle = sides * ((place[2:] - place[:2]) / sides).min() / 2, (place[:2] + place[2:]) / 2
    return np.r_[middle - half, middle + half]


def _remove(scene: Scene, labels: set[int], label_names: Sequence[str]) -> Edit:
    related = scene.related(labels)
    names = dict.fromkeys(label_names[label] for label in scene.regions.labels[related])
    return Edit(
        "removed", "", ", ".join(names), tuple(map(whole_pixels, scene.regions.boxes[related]))
    )
