# What each recipe does for SmolVLM, in a few hours on a CPU. --data holds two folders: vqa2-slice,
# as for `study`, and gqa-slice. Settings were chosen on their dev splits.
splits:
  vqa-train:
    <<: &vqa-logs {questions: vqa2-slice/train_questions.json, images: vqa2-slice/images}
    annotations: vqa2-slice/train_annotations.json
  vqa-logs: *vqa-logs
  vqa-val:
    questions: vqa2-slice/val_questions.json
    annotations: vqa2-slice/val_annotations.json
    images: vqa2-slice/images
  gqa-train: &gqa-train {questions: gqa-slice/train.jsonl, images: gqa-slice/images}
  gqa-logs: {<<: *gqa-train, columns: {answer: ""}}
  gqa-test: {questions: gqa-slice/test.jsonl, images: gqa-slice/images}

edits: {kinds: [swapped]}
evaluate: [vqa-val, gqa-test]
systems:
  - {system: &model HuggingFaceTB/SmolVLM-256M-Instruct, processor: &tile {do_image_splitting: false}}
training: {model: *model, architecture: {processor: *tile}}

runs:
  - &vqa
    recipe: baseline
    name: vqa-baseline
    seeds: [0, 1]
    limit: 1000
    train_splits: [vqa-train]
    held_out: vqa-val
    evaluate: [vqa-val]
  - {<<: *vqa, recipe: rephrase, name: vqa-rephrase, seeds: [0], learning_rate: 2.0e-4}
  # A step takes twice as long as robust's.
  - {<<: *vqa, recipe: adversarial-rephrase, name: vqa-adversarial, seeds: [0], learning_rate: 2.0e-4, epochs: 0.5}
  - {<<: *vqa, recipe: robust, name: vqa-robust}
  - {<<: *vqa, recipe: robust, name: vqa-self-taught, seeds: [0], train_splits: [vqa-logs]}

  - &gqa
    <<: *vqa
    name: gqa-baseline
    train_splits: [gqa-train]
    held_out: gqa-test
    evaluate: [gqa-test]
  - {<<: *gqa, recipe: robust, name: gqa-robust}
  - {<<: *gqa, recipe: robust, name: gqa-self-taught, seeds: [0], train_splits: [gqa-logs]}
