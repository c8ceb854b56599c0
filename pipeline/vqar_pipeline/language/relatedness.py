"""Which of a detector's labels a text speaks of."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.words import phrases, stems

NAMED, SYNONYM, GROUP = 1.0, 0.8, 0.6


class LabelMatcher:
    def __init__(self, label_names: Sequence[str]) -> None:
        self._meanings: defaultdict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
        labels_named = defaultdict(list)
        for label, names in enumerate(label_names):
            if names not in ("N/A", "__background__"):
                for name in names.split(","):  # Visual Genome lists synonyms this way
                    labels_named[stems(name)].append(label)
                    self._meanings[stems(name)][label] = NAMED

        lists = read_yaml(Path(__file__).with_name("label_words.yaml"))
        links = [(words, names, GROUP) for words, names in lists["groups"].items()]
        links += [(words, name, SYNONYM) for name, words in lists["synonyms"].items()]
        for words, names, strength in links:
            for word in map(stems, words.split(",")):
                meanings = self._meanings[word]
                for label in (i for name in names.split(",") for i in labels_named[stems(name)]):
                    meanings[label] = max(strength, meanings.get(label, 0))
        self.match = lru_cache(maxsize=65_536)(self._match)

    def _match(self, *texts: str) -> dict[int, float]:
        """Label to strength. The longest phrase wins, so a hot dog is not a dog."""
        found: dict[int, float] = {}
        for text in texts:
            for phrase in phrases(stems(text), self._meanings):
                for label, strength in self._meanings.get(phrase, {}).items():
                    found[label] = max(strength, found.get(label, 0))
        return found
