description: "The control for self-critical: as many cues, drawn at random."
batches: random
init_from: baseline
epochs: 2
learning_rate: 5.0e-5
methods:
  self-critical: {cues: random}
pretrained: {accumulate: 4}
