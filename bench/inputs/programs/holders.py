"""Four functions hold different kinds of object at the peak, and a fifth has freed its own."""


def hold_strings() -> list[str]:
    return list(map("{:0200}".format, range(600_000)))


def hold_dicts() -> list[dict[str, int]]:
    rows = []
    for number in range(600_000):
        row = {"id": number}
        rows.append(row)
    return rows


def hold_buffers() -> list[bytes]:
    return list(map(bytes, [2000] * 80_000))


def hold_one_block() -> bytearray:
    return bytearray(100_000_000)


def hold_briefly() -> int:
    return len(list(map(str, range(1_000_000))))


hold_briefly()
held = hold_strings(), hold_dicts(), hold_buffers(), hold_one_block()
