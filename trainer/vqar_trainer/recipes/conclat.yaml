description: "Contrast and classify, the paper's baseline."
batches: contrastive
methods:
  conclat: {}
