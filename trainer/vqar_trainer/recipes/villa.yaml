description: "Gradient-ascent perturbation of the word embeddings."
batches: random
methods:
  villa: {}
