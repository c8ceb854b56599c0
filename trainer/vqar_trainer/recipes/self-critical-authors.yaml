description: "Self-critical as its authors' code has it: cued questions alone, and heavy weights."
batches: random
init_from: baseline
epochs: 6
learning_rate: 1.0e-5
schedule: constant
clip_norm: 0.25
methods:
  self-critical:
    cued_only: true
    rivals: 4
    hinge: false
    by_gap: true
    averaged: true
    influence_weight: 20
    critic_weight: 1500
pretrained: {accumulate: 4}
