description: "Row 2: Network 1 and KL_lv on rephrasings."
batches: rephrase
methods:
  adversarial: {generator: question}
