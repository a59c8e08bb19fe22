"""The readable values of the `ads` log, the most common first."""

COUNTRIES = ("US", "IN", "BR", "DE", "GB", "FR", "JP", "MX", "CA", "ES", "IT", "AU")
DEVICES = ("phone", "desktop", "tablet")
QUALIFIERS = ("best", "cheap", "new", "local", "compare", "buy", "used", "luxury")
ENDINGS = ("online", "deals", "reviews", "near me", "prices", "today")
# Every topic has the same number of subjects.
SUBJECTS = {
    "shopping": ("shoes", "jacket", "watch", "backpack", "dress", "sunglasses"),
    "travel": ("flights", "hotel", "cruise", "hostel", "luggage", "tours"),
    "electronics": ("laptop", "headphones", "camera", "monitor", "charger", "printer"),
    "finance": ("loan", "insurance", "mortgage", "pension", "broker", "savings"),
    "food": ("pizza", "coffee", "groceries", "sushi", "wine", "bakery"),
    "home": ("sofa", "mattress", "lamp", "plumber", "paint", "curtains"),
    "cars": ("tyres", "sedan", "van", "mechanic", "hybrid", "brakes"),
    "sports": ("bicycle", "gym", "skis", "racket", "tent", "treadmill"),
}
