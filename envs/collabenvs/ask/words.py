"""The game's words. Each belongs to one split, so test tasks are made of words that training never saw."""

from typing import NamedTuple


class Vocabulary(NamedTuple):
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    @property
    def words(self) -> tuple[str, ...]:
        return self.train + self.validation + self.test

    def split_with(self, word: str) -> int:
        return next(number for number, words in enumerate(self) if word in words)


# fmt: off
THINGS = Vocabulary(
    train=(
        "fork", "cup", "book", "lamp", "key", "hat", "coin", "ball", "pen", "clock", "spoon", "knife", "plate", "bowl",
        "towel", "pillow", "blanket", "shoe", "sock", "coat", "scarf", "glove", "belt", "ring", "watch", "phone",
        "radio", "camera", "hammer", "nail", "rope", "ladder", "bucket", "broom", "brush", "comb", "mirror", "candle",
        "basket", "bottle", "jar", "kettle", "pan", "pot", "apple", "lemon", "onion", "carrot", "cake", "doll", "kite",
        "drum", "guitar", "map", "letter", "stamp", "ticket", "wallet", "umbrella", "bicycle",
    ),
    validation=(
        "pencil", "ruler", "eraser", "crayon", "helmet", "jacket", "boot", "shirt", "banana", "tomato", "cookie",
        "cheese", "flute", "violin", "shovel", "wrench", "needle", "button", "ribbon", "torch",
    ),
    test=(
        "whistle", "puzzle", "marble", "feather", "sponge", "soap", "razor", "laptop", "tablet", "battery", "peach",
        "potato", "melon", "sandwich", "trumpet", "piano", "saw", "axe", "necklace", "bracelet",
    ),
)
PLACES = Vocabulary(
    train=(
        "shed", "kitchen", "garden", "garage", "attic", "cellar", "barn", "hall", "office", "bedroom", "bathroom",
        "car", "truck", "boat", "tent", "drawer", "closet", "box", "bag", "fridge", "oven", "sink", "park", "forest",
        "cave", "library", "school", "bank", "shop", "church", "tower", "station", "hotel", "farm", "yard",
    ),
    validation=(
        "cabin", "castle", "museum", "theater", "stable", "basement", "cupboard", "suitcase", "van", "pond", "meadow",
        "harbor", "factory", "bakery", "gym",
    ),
    test=(
        "pantry", "lobby", "studio", "palace", "temple", "hospital", "airport", "orchard", "river", "desert", "wagon",
        "trunk", "cabinet", "market", "cafe",
    ),
)
PEOPLE = Vocabulary(
    train=(
        "Ann", "Ben", "Tom", "Sam", "Joe", "Kate", "Mary", "John", "Paul", "Lucy", "Mark", "Jane", "Adam", "Eve", "Max",
        "Amy", "Dan", "Sue", "Bob", "Emma", "Jack", "Lisa", "Tim", "Sara",
    ),
    validation=(
        "Peter", "Alice", "David", "Laura", "Henry", "Julia", "Oscar", "Nina", "Frank", "Helen",
    ),
    test=(
        "Simon", "Clara", "George", "Maria", "Victor", "Diana", "Leo", "Ruth", "Martin", "Sophie",
    ),
)
LOOKS = Vocabulary(
    train=(
        "red", "blue", "green", "yellow", "black", "white", "big", "small", "old", "new", "long", "short", "heavy",
        "soft", "round", "wet",
    ),
    validation=(
        "pink", "brown", "tall", "thin", "clean", "shiny", "flat", "cheap",
    ),
    test=(
        "purple", "gray", "tiny", "thick", "dirty", "smooth", "square", "broken",
    ),
)
# fmt: on
