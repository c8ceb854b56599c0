description: "Fine-tunes a finished run: the influence loss, then the critic too."
batches: random
init_from: baseline
epochs: 2
learning_rate: 5.0e-5
methods:
  self-critical: {cues: best}
pretrained: {accumulate: 4}  # second derivatives take much memory
