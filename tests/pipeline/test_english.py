import pyarrow.parquet as pq
import pytest

from vqar_pipeline.language.english import is_english, not_english

FOREIGN = [
    "Welche Farbe hat der Bus?",
    "Was ist das?",
    "Is de kat zwart?",
    "De quelle couleur est le bus ?",
    "¿Cuántos perros hay?",
    "Quanti cani ci sono?",
    "Czy to jest kot?",
    "Bu bir kedi mi?",
    "Apakah ini kucing?",
    "Что написано на знаке STOP?",
    "这是CT吗",
    "牌子上写着“the end”吗",
    "ما لون الحافلة؟",
    "कितने कुत्ते हैं?",
]
ENGLISH = [
    "Pleural effusion?",
    "Is José smiling?",
    "What does 出口 mean?",
    'Is "défense de fumer dans la salle" legible?',
    "2+2=?",
    "",
]


@pytest.mark.parametrize("text", FOREIGN + ENGLISH)
def test_language(text):
    assert is_english(text) == (text in ENGLISH)


def test_a_short_question_goes_with_most_of_the_others():
    assert not_english([*ENGLISH, "Regnet es?"]) == []
    assert not_english([*FOREIGN, "Regnet es?", "Is it red?"]) == [*FOREIGN, "Regnet es?"]


def test_false_alarms_on_real_questions(reference_data):
    questions = pq.read_table(reference_data / "vqa-questions.parquet", columns=["question"])
    assert not_english(questions["question"].unique().to_pylist()) == []
