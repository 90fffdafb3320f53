"""Protobuf's wire format, read with no code of Witness's."""
import itertools
import struct
from collections import defaultdict


def read_varint(data, at):
    number = 0
    for shift in itertools.count(0, 7):
        number |= (data[at] & 0x7f) << shift
        at += 1
        if data[at - 1] < 0x80:
            return number, at


def fields(data, eight_bytes="<d"):
    """Each field's values, by number."""
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = read_varint(data, at)
        if key & 7 == 1:
            value, at = struct.unpack_from(eight_bytes, data, at)[0], at + 8
        else:
            value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        found[key >> 3].append(value)
    return found


def numbers(values):
    """Of a repeated field, packed or not."""
    out = []
    for value in values:
        at = 0
        while not isinstance(value, int) and at < len(value):
            number, at = read_varint(value, at)
            out.append(number)
        out += [value] if isinstance(value, int) else []
    return out
