description: "The default: row 2 with background replacement, recast wordings and consistency."
batches: rephrase
# Every question comes as a pair: with a rephrasing, or with a copy for the methods to vary.
group_size: 2
fill_groups: true
methods:
  recast: {share: 0.5}
  consistency: {weight: 1}
  adversarial: {generator: question}
  replacement: {regions: background, optional: true}
