# All of VQA v2 at the paper's settings, for a GPU. --data names a folder that holds the unpacked
# official downloads. The paper's detector is a ResNeXt-152; this one is torchvision's ResNet-50.
splits:
  train:
    questions: v2_OpenEnded_mscoco_train2014_questions.json
    annotations: v2_mscoco_train2014_annotations.json
    images: train2014
  val:
    questions: v2_OpenEnded_mscoco_val2014_questions.json
    annotations: v2_mscoco_val2014_annotations.json
    images: val2014
  # VQA-Rephrasings. Its images are val's, so never train on val for this score.
  rephrasings:
    questions: v2_OpenEnded_mscoco_valrep2014_humans_og_questions.json
    annotations: v2_mscoco_valrep2014_humans_og_annotations.json
    images: val2014

features: {detector: fasterrcnn_resnet50_fpn, regions: 100}
translate: {pivots: marian-88, beams: 1}
rephrase:
  encoder: sentence-transformers/bert-base-nli-stsb-mean-tokens
  threshold: 0.95
  entailment: null
similar:
  encoder: sentence-transformers/bert-base-nli-stsb-mean-tokens
  threshold: 0.95
overlap: {}

training:
  model: mmt
  schedule: paper
  architecture: {max_tokens: 23}
runs: [baseline, conclat, adversarial-rephrase, robust]
evaluate: [val, rephrasings]
