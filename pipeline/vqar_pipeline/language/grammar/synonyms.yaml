# What may take a word's place, by the class that the parser gave it. Each runs one way only: a
# bicycle is a bike, but a bike may have an engine.

# Only where the noun is no part of a compound, such as "fire truck" or "car door".
nouns:
  man: guy
  guy: man
  men: guys
  guys: men
  woman: lady
  lady: woman
  women: ladies
  ladies: women
  child: kid
  kid: child
  children: kids
  kids: children
  baby: infant
  person: individual
  people: individuals, folks
  couch: sofa
  sofa: couch
  tv: television
  television: TV
  refrigerator: fridge
  fridge: refrigerator
  motorcycle: motorbike
  motorcycles: motorbikes
  motorbike: motorcycle
  bicycle: bike
  bicycles: bikes
  airplane: plane, aircraft
  airplanes: planes
  car: automobile
  cars: automobiles
  donut: doughnut
  donuts: doughnuts
  doughnut: donut
  doughnuts: donuts
  pants: trousers
  trousers: pants
  trash: garbage
  store: shop
  shop: store
  ocean: sea
  street: road
  rug: carpet
  animal: creature
  animals: creatures
  vegetables: veggies
  veggies: vegetables
  object: item, thing
  objects: items, things
  item: object
  items: objects
  clothes: garments
  color: colour
  colors: colours
  cellphone: mobile phone
  faucet: tap
  countertop: counter
  sidewalk: pavement
  device: gadget
  devices: gadgets
  clothing: apparel
  sneakers: trainers
  purse: handbag
  cabinet: cupboard
  cabinets: cupboards
  cupboard: cabinet
  curtains: drapes
  drapes: curtains
  nightstand: bedside table
  stairs: steps
  rock: stone
  rocks: stones
  cows: cattle
  beverage: drink
  drink: beverage
  center: middle
  middle: center
  photo: picture, image
  photograph: photo, picture
  picture: image
  image: picture
# Before "of".
kinds: {kind: "type, sort", type: "kind, sort", sort: "kind, type", kinds: types, types: kinds,
  piece: item, item: piece, pieces: items, items: pieces}
ADJ: {big: large, bigger: larger, larger: bigger, biggest: largest, largest: biggest, gray: grey,
  grey: gray, tiny: very small, comfy: comfortable, sleepy: drowsy, favorite: favourite,
  large: big, huge: enormous, happy: cheerful}
ED: {shown: "pictured, depicted", pictured: "shown, depicted", depicted: "shown, pictured",
  located: situated, closed: shut, displayed: shown, called: known as, utilized: used}
NAMING: {called: known as}
ING: {purchasing: buying, jumping: leaping, talking: speaking}
V: {seem: appear, look: "seem, appear"}
# Before "the" or "this", where they name a place.
PREP:
  under: beneath, underneath
  beneath: under
  underneath: under, beneath
  below: beneath
  beside: next to
  next to: beside, alongside
  near: close to
  close to: near
  on top of: atop
  atop: on top of
  to the left of: left of, on the left of
  to the right of: right of, on the right of
  to the left or to the right of: left or right of
  to the right or to the left of: right or left of
  behind: in back of
  above: over
  inside: within
  toward: towards
  towards: toward
PRON: {someone: somebody, somebody: someone, anyone: anybody, anybody: anyone, everyone: everybody}
