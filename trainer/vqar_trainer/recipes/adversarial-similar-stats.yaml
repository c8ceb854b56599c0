description: "Row 5: Network 2 and KL_lv on similar questions."
batches: similar
methods:
  adversarial: {generator: group}
