"""Makes orders out of small objects, keeps the latest, and sends a quarter through JSON."""
import json
import sys


class Order:
    def __init__(self, number: int, items: list[dict[str, object]]) -> None:
        self.number = number
        self.items = items


def item(number: int, place: int) -> dict[str, object]:
    return {"sku": f"sku-{number}-{place}", "price": number * 1.5, "tags": (str(place), number + 1)}


def main(count: int) -> None:
    recent = {}
    for number in range(count):
        order = Order(number, [item(number, place) for place in range(5)])
        recent[number % 20_000] = order
        if number % 4 == 0:
            json.loads(json.dumps(order.items))


main(int(sys.argv[1]))
