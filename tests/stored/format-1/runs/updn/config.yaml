recipe: robust
description: 'The default: row 2 with background replacement, recast wordings and
  consistency.'
train_splits:
- train
dev_split: null
vocabulary: null
min_answer_count: null
max_answers: 3129
model: updn
architecture:
  text_encoder: /example/bert
  max_tokens: 32
  width: 8
  train_word_embeddings: false
  dropout: 0.0
init_from: null
blind: false
batches: rephrase
group_size: 2
fill_groups: true
methods:
  recast:
    use: null
    optional: false
    share: 0.5
  consistency:
    use: null
    optional: false
    weight: 1.0
  adversarial:
    use: null
    optional: false
    generator: question
    rho: 0.1
    kl_weight: 1.0
    variation_weight: 1.0
    variance_floor: 0.01
    noise_size: 16
    hidden: 128
    learning_rate: 0.001
  replacement:
    use: null
    optional: true
    regions: background
    share: 0.5
    max_overlap: 0.1
seed: 0
epochs: 10.0
steps: 300
min_steps: 0
batch_size: 16
accumulate: 1
schedule: scaled
optimizer: adamw
learning_rate: 0.02
pretrained_rate: 0.1
weight_decay: 0.01
clip_norm: 1.0
validations: 10
select: vqa_score
log_every: 100
checkpoint_seconds: 120.0
device: cpu
precision: float32
