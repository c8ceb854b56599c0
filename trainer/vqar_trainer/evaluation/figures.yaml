# By key, in the order of every table. The unit is percent and higher is better, unless it says so.
vqa_score:
  name: VQA score
  meaning: How well the answers match the reference answers
  theme: headline
best_possible:
  name: Best in vocabulary
  meaning: The highest VQA score that the run's list of answers allows
  theme: detail
cs_1:
  name: CS(1)
  meaning: How often one of a question's wordings, drawn at random, is answered right
  theme: detail
  within: [consensus, "1"]
cs_2:
  name: CS(2)
  meaning: How often two of its wordings are both answered right
  theme: detail
  within: [consensus, "2"]
cs_3:
  name: CS(3)
  meaning: How often three of its wordings are all answered right
  theme: detail
  within: [consensus, "3"]
cs_4:
  name: CS(4)
  meaning: How often four of its wordings are all answered right
  theme: detail
  within: [consensus, "4"]
cs_auc:
  name: CS-AUC
  meaning: Accuracy and steadiness in one figure, CS(1)/2 + CS(2) + CS(3) + CS(4)/2
  theme: headline
  unit: points of 300
agreement:
  name: Agreement
  meaning: How often all the wordings of a question get the same answer
  theme: headline
flip_rate_reordered:
  name: Flip rate, reordered options
  meaning: How often another option is chosen when each option moves one place on
  theme: headline
  lower_is_better: true
flip_rate:
  name: Flip rate
  meaning: How often the answer changes when half of the unrelated regions are hidden or replaced
  theme: image
  lower_is_better: true
flip_rate_masked:
  name: Flip rate, masked pixels
  meaning: How often the answer changes when an unrelated object is painted over
  theme: image
  lower_is_better: true
flip_rate_swapped:
  name: Flip rate, swapped pixels
  meaning: How often the answer changes when an object or background from another picture is pasted in
  theme: image
  lower_is_better: true
flip_rate_control:
  name: Flip rate, control
  meaning: How often the answer changes when the picture moves by one pixel, which is the floor of noise
  theme: image
  lower_is_better: true
reliance:
  name: Reliance
  meaning: How often a right answer turns wrong when the thing asked about is taken away
  theme: image
false_sensitivity_rate:
  name: False sensitivity rate
  meaning: How often the answer is wrong, and the region that matters moves it more than the right one
  theme: image
  lower_is_better: true
