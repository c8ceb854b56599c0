# Every recipe on one set of features, in a few hours on a CPU. --data is as for `laptop`, with
# a val split too. Settings were chosen on dev, under a cap of three times baseline's time.
splits:
  train: {questions: train_questions.json, annotations: train_annotations.json, images: images}
  dev: {questions: dev_questions.json, annotations: dev_annotations.json, images: images}
  val: {questions: val_questions.json, annotations: val_annotations.json, images: images}

features: {detector: facebook/detr-resnet-50, regions: 24, image_size: 320}
paraphrase: {}
rephrase: {}
similar: {}
overlap: {}

training: {model: mmt-small, epochs: 6}
evaluate: [val]
masked: true

runs:
  - {recipe: blind, seeds: [0, 1, 2]}
  - {recipe: baseline, seeds: [0, 1, 2], epochs: 10}
  - {recipe: rephrase, seeds: [0, 1, 2]}
  - {recipe: conclat, seeds: [0, 1, 2], epochs: 11}
  - &adversarial
    recipe: adversarial-rephrase
    seeds: [0, 1, 2]
    epochs: 4
    methods: {adversarial: {rho: 0.3}}
  - <<: *adversarial
    name: adversarial-rephrase-kl5
    methods: {adversarial: {rho: 0.3, kl_weight: 5}}
  - {recipe: robust, seeds: [0, 1, 2], epochs: 10}

  # The rest of the paper's table, untuned, and a baseline of the same length.
  - {recipe: baseline, name: baseline-short}
  - {recipe: villa, steps: 1600}  # fewer, to stay under the cap
  - {recipe: adversarial, steps: 1792}  # six of its epochs would be longer
  - {recipe: adversarial-rephrase-stats, steps: 1792}
  - adversarial-similar
  - adversarial-similar-stats
  - mixup-text
  - mixup-both
  - replace-random
  - replace-background
  - mixup-text-replace-background
