description: "The default: one answer across wordings and edited regions, and a quiz on the labels."
batches: rephrase
# Every question comes as a pair: with a rephrasing, or with a copy for the methods to vary.
group_size: 2
fill_groups: true
methods:
  recast: {share: 0.5}
  consistency: {weight: 2, ramp: 0.7}
  replacement: {regions: unrelated, share: 0.5, spread: 0.5, drop: 0.2, optional: true}
  quiz: {share: 1, every: 3, optional: true}
# For a pretrained model, these take the place of the keys above.
pretrained:
  group_size: 4
  self_taught: true
  learning_rate: 2.0e-4
  methods:
    recast: {share: 0.5}
    consistency: {weight: 0.4, ramp: 0.5}
    replacement: {regions: unrelated, share: 0.4, optional: true}
    anchor: {weight: 0.15}
