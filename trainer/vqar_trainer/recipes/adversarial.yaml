description: "Row 1: an unconditioned generator, without KL_lv."
batches: rephrase
methods:
  adversarial: {generator: unconditioned, variation_weight: 0}
