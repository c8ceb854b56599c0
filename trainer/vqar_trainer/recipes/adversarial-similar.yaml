description: "Row 4: Network 1 and KL_lv on similar questions."
batches: similar
methods:
  adversarial: {generator: question}
