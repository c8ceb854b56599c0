# Words that point at a detector label without being it. Plurals and verb forms match by stem.

# Another name for the thing, or a kind of it.
synonyms:
  person: >-
    man, woman, boy, girl, child, kid, baby, toddler, teenager, adult, guy, lady, gentleman, human,
    male, female, player, batter, catcher, pitcher, umpire, athlete, skier, surfer, skater,
    skateboarder, snowboarder, rider, biker, cyclist, driver, passenger, pedestrian, spectator,
    worker, chef, officer, policeman, soldier, student, bride, groom, mother, father, couple, crowd,
    family, team, he, she, him, his, her, who, someone, somebody, anyone, anybody, everyone
  bicycle: bike
  car: taxi, cab, van, suv, jeep, sedan, automobile
  motorcycle: motorbike, bike, scooter, moped
  airplane: plane, jet, aircraft, aeroplane, airliner, airline
  bus: coach, double decker
  train: locomotive, tram, trolley, subway
  truck: lorry, pickup, van, fire engine, firetruck
  boat: ship, sailboat, canoe, kayak, yacht, ferry
  traffic light: stoplight, stop light, traffic signal, street light, signal, light
  fire hydrant: hydrant
  stop sign: sign
  parking meter: meter
  bird: duck, goose, pigeon, seagull, gull, parrot, owl, swan, eagle, chicken
  cat: kitten, kitty, feline
  dog: puppy, pup, canine
  horse: pony, foal
  sheep: lamb, ram, goat
  cow: cattle, bull, calf, ox
  bear: cub
  backpack: bag, rucksack
  umbrella: parasol
  handbag: purse, bag
  tie: necktie, bow tie
  suitcase: luggage, baggage, bag
  frisbee: disc
  snowboard: board
  sports ball: ball, baseball, football, soccer, basketball, volleyball, tennis ball
  baseball bat: bat
  baseball glove: glove, mitt
  skateboard: board
  surfboard: board, surf board
  tennis racket: racket, racquet
  wine glass: glass, wine
  cup: mug, glass, coffee, tea
  bowl: dish
  sandwich: burger, hamburger, sub
  hot dog: hotdog, sausage
  donut: doughnut
  cake: cupcake
  chair: seat, stool
  couch: sofa
  potted plant: plant, houseplant, flower
  dining table: table, desk
  tv: television, monitor, screen, computer
  laptop: computer
  remote: controller, remote control, wii
  cell phone: phone, cellphone, smartphone, telephone
  oven: stove
  refrigerator: fridge, freezer
  clock: time
  teddy bear: teddy, bear, stuffed animal, toy
  hair drier: hair dryer, dryer

# A word for a whole group of labels, or for a part of one.
groups:
  animal, creature: bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe
  pet: cat, dog, bird
  vehicle, transportation: bicycle, car, motorcycle, airplane, bus, train, truck, boat
  food, meal, dish: banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake
  fruit: banana, apple, orange
  vegetable, veggie: broccoli, carrot
  dessert, pastry: donut, cake
  drink, beverage: bottle, wine glass, cup
  utensil, silverware, cutlery: fork, knife, spoon
  furniture: chair, couch, bed, dining table, bench
  appliance: microwave, oven, toaster, refrigerator
  device, electronics: tv, laptop, mouse, remote, keyboard, cell phone
  sport, game: >-
    frisbee, skis, snowboard, sports ball, baseball bat, baseball glove, skateboard, surfboard,
    tennis racket
  tennis: tennis racket, sports ball
  baseball: baseball bat, baseball glove
  surfing: surfboard
  ? shirt, jacket, coat, dress, pants, shorts, hat, helmet, shoe, uniform, hair, beard, wear
  : person
