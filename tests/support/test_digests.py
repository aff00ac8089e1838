import os

from plait.support.digests import digest_of

LARGE = bytes(13 << 20)


def test_every_piece_counts():
    changed = [LARGE[:at] + b"\1" + LARGE[at + 1 :] for at in range(0, len(LARGE), 4 << 20)]
    assert len({*map(digest_of, [LARGE, LARGE[1:], *changed])}) == 2 + len(changed)


def test_the_cuts_between_parts_count():
    cuts = [(b"ab",), (b"a", b"b"), (b"ab", b""), (b"", b"ab"), (b"",), ()]
    assert len({digest_of(*parts) for parts in cuts}) == len(cuts)


def test_the_number_of_cores_does_not(monkeypatch):
    digests = set()
    for cores in (None, 2, 3, 64):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        digests.add(digest_of(b"key", LARGE))
    assert len(digests) == 1
