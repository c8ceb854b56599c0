# A few thousand images on a CPU, with small hub models. --data names a folder that holds these
# files, in the official VQA layout. For consensus scores, dev needs rephrasings.
splits:
  train: {questions: train_questions.json, annotations: train_annotations.json, images: images}
  dev: {questions: dev_questions.json, annotations: dev_annotations.json, images: images}

features: {detector: facebook/detr-resnet-50, regions: 24, image_size: 320}
paraphrase: {}
rephrase: {}
similar: {}
overlap: {}

training: {model: mmt-small}
runs: [blind, baseline, robust]
evaluate: [dev]
masked: true
