# Self-critical training where the usual answer fails, in under an hour on a CPU. --data is as for
# `laptop`. A form is chosen on cp-dev, and its result is read on cp-test.
splits:
  train: {questions: train_questions.json, annotations: train_annotations.json, images: images}
carve:
  - {split: train, mode: priors, rest: cp-train, held_out: cp-test}
  - {split: cp-train, mode: priors, rest: cp-fit, held_out: cp-dev}

features: {detector: facebook/detr-resnet-50, regions: 24, image_size: 224}
train_splits: [cp-fit]
overlap: {}
evaluate: [cp-dev, cp-test]

runs:
  - {recipe: baseline, name: updn, model: updn, epochs: 10}
  - {recipe: self-critical, init_from: updn}
  - {recipe: self-critical-random-cues, init_from: updn}
  - {recipe: self-critical-authors, init_from: updn}
  - recipe: self-critical-authors
    name: self-critical-authors-random-cues
    init_from: updn
    methods: {self-critical: {cues: random}}
