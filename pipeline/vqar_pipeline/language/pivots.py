"""A pivot is a language to go through: a model into it and a model back."""

from collections.abc import Mapping
from pathlib import Path

from vqar_pipeline.core.config import Config, NameOrFolder, parse
from vqar_pipeline.core.files import fingerprint, read_yaml
from vqar_pipeline.core.pretrained import at_revision, identity
from vqar_pipeline.errors import VqarError

# Best first, by the rephrasings that the default filter keeps. docs/stages.md gives the method.
MARIAN = """
    fr sk et de it cs bg sq ROMANCE ru af hu eo gl uk ca eu ilo ga tl sv da nl is fi mk xh id hil ml
    pap ceb st mt swc bcl nso mg pis ts loz mfe ee ln niu sn to tn tpi pag ht cy guw ti ho run bzs
    ny ig bi ha lus chk crs rw gaa sm efi bem gil fj iso tvl mh toi sg kg lg lu lue tll ber om kqn
    kj kwy mos lua pon mr gv jap kwn lun luo ng nyk rnd ss tiv umb
    """.split()
# For models with several targets: Bulgarian's also writes it in Latin letters.
MARIAN_TAGS = {"ROMANCE": ">>es<< ", "bg": ">>bul<< "}


class LanguageTagError(VqarError):
    """A model's prompt lacks the tag that it needs, or has one that it does not know."""


class Direction(Config):
    model: NameOrFolder
    prompt: str = ""


class Pivot(Config):
    name: str
    forward: Direction
    back: Direction

    def identity(self) -> str:
        return fingerprint([(identity(way.model), way.prompt) for way in (self.forward, self.back)])

    def at(self, revisions: Mapping[str, str]) -> "Pivot":
        forward, back = (
            Direction(model=at_revision(way.model, revisions.get(way.model)), prompt=way.prompt)
            for way in (self.forward, self.back)
        )
        return Pivot(name=self.name, forward=forward, back=back)


def marian(code: str) -> Pivot:
    forward = Direction(model=f"Helsinki-NLP/opus-mt-en-{code}", prompt=MARIAN_TAGS.get(code, ""))
    return Pivot(
        name=code, forward=forward, back=Direction(model=f"Helsinki-NLP/opus-mt-{code}-en")
    )


def t5(code: str, language: str) -> Pivot:
    return Pivot(
        name=f"t5-{code}",
        forward=Direction(model="google-t5/t5-small", prompt=f"translate English to {language}: "),
        back=Direction(model="google/flan-t5-base", prompt=f"translate {language} to English: "),
    )


T5 = [t5("de", "German"), t5("fr", "French"), t5("ro", "Romanian")]
BY_NAME = {pivot.name: pivot for pivot in [*map(marian, MARIAN), *T5]}
SETS = {
    "marian": MARIAN[:8],
    "marian-3": MARIAN[:3],
    "marian-24": MARIAN[:24],
    "marian-88": MARIAN[:88],
    "marian-all": MARIAN,
    "t5": ["t5-de", "t5-fr"],
    "t5-all": [pivot.name for pivot in T5],
}


def built_in(wanted: str) -> list[Pivot]:
    """Empty unless `wanted` names vqar's own pivots, all of which start from English."""
    names = SETS.get(wanted) or [name.strip() for name in wanted.split(",")]
    return [BY_NAME[name] for name in dict.fromkeys(names)] if set(names) <= set(BY_NAME) else []


def resolve_pivots(wanted: str) -> list[Pivot]:
    """`wanted` is a set's name, pivot names with commas between, or a YAML file."""
    if pivots := built_in(wanted):
        return pivots
    if not Path(wanted).is_file():
        raise VqarError(
            f"{wanted!r} is not a set of pivots ({', '.join(SETS)}), a list of known pivots "
            "such as de,fr, or a file."
        )
    return _read_pivots(Path(wanted))


def _read_pivots(path: Path) -> list[Pivot]:
    entries = read_yaml(path)
    if not isinstance(entries, list) or not entries:
        raise VqarError(f"{path} must list pivots, each with `name`, `forward` and `back`.")
    pivots = [
        parse(Pivot, entry, f"{path}, pivot {number}", relative_to=path.parent)
        for number, entry in enumerate(entries, 1)
    ]
    if len({pivot.name for pivot in pivots}) < len(pivots):
        raise VqarError(f"{path} gives two pivots the same name.")
    return pivots
