import pytest

# (rows, features, groups): single rows and features, and sizes on and off every target's tile.
SHAPES = [
    (1, 1, 1),
    (1, 7, 3),
    (5, 1, 2),
    (63, 3, 5),
    (64, 4, 4),
    (150, 2, 3),
    (193, 17, 9),
    (130, 141, 6),
]


@pytest.fixture(params=SHAPES, ids=str)
def shape(request):
    return request.param
