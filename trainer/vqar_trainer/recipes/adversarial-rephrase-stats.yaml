description: "Row 3: Network 2 and KL_lv on rephrasings."
batches: rephrase
methods:
  adversarial: {generator: group}
