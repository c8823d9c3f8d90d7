import io

from streamclf import Classifier
from tests.encoders.folders import lookup_model


def test_a_model_with_an_encoder_answers_a_text_whose_words_it_has_not_seen(tmp_path):
    model = Classifier(encoder=lookup_model(tmp_path, table=[[1, 1, 1], [3, 0, 0], [0, 4, 0], [0, 4, 1]]))
    model.learn_many(["red", "green", "red red", "green green"], ["warm", "cool"] * 2)
    model.write(file := io.BytesIO())
    file.seek(0)
    assert model.predict("blue").label == Classifier.load(file).predict("blue").label == "cool"
