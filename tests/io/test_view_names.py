"""Where a file's name puts its view. Nothing is decoded here, so the files are empty."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lfrestore.io.view_names import find_views

GRIDS = st.tuples(st.integers(2, 6), st.integers(2, 6))
NUMBERINGS = st.tuples(st.integers(-7, 12), st.sampled_from([1, 1, 2, 5]), st.sampled_from(["d", "03d", "+d", "+03d"]))
LABELS = [("u", "v"), ("y", "x"), ("row", "col"), ("Row", "Column"), ("r", "c"), ("v", "h"), ("posY", "posX")]


def arranged(names, others=(), grid=None, column_first=None):
    with tempfile.TemporaryDirectory() as folder:
        for name in (*names, *others):
            Path(folder, name).touch()
        return [[path.name for path in row] for row in find_views(Path(folder), grid, None, column_first).rows]


def table(grid, name):
    return [[f"{name(u, v)}.png" for v in range(grid[1])] for u in range(grid[0])]


def assert_found(expected, *others, **options):
    assert arranged(np.ravel(expected), *others, **options) == expected


@settings(max_examples=120)
@given(
    GRIDS,
    NUMBERINGS,
    st.sampled_from(LABELS),
    st.sampled_from(["", "=", " ", "_"]),
    st.sampled_from("_ ,"),
    st.booleans(),
)
def test_labels_place_views_in_either_order(grid, numbering, labels, joint, gap, column_first):
    first, step, style = numbering
    first = max(first, 1 - step * (min(grid) - 1))  # If all were negative, their dash could be a separator.

    def name(u, v):
        parts = [f"{label}{joint}{first + step * at:{style}}" for label, at in zip(labels, (u, v), strict=True)]
        return gap.join(["take2", *(parts[::-1] if column_first else parts)])

    assert_found(table(grid, name))


@settings(max_examples=120)
@given(GRIDS, NUMBERINGS, st.sampled_from(["", "cam_", "2024-05-01 ", "a7-"]), st.sampled_from("_-,x "), st.booleans())
def test_two_bare_numbers_are_the_row_and_column_unless_told(grid, numbering, prefix, gap, column_first):
    first, step, style = numbering
    first = max(first, 1 - step * (min(grid) - 1))

    def name(u, v):
        return prefix + gap.join(f"{first + step * at:{style}}" for at in ((v, u) if column_first else (u, v)))

    assert_found(table(grid, name), column_first=column_first or None)


@given(
    GRIDS, st.randoms(), st.integers(-1, 1), st.sampled_from(["{n:03}_{u:02}_{v:02}", "{u}_{v}_{n}", "{n} x{v} y{u}"])
)
def test_a_counter_in_any_order_yields_to_row_and_column(grid, random, first, pattern):
    counter = random.sample(range(100), grid[0] * grid[1])
    assert_found(table(grid, lambda u, v: pattern.format(n=counter[u * grid[1] + v], u=u + first, v=v + first)))


@given(GRIDS, st.integers(0, 120), st.integers(1, 3), st.sampled_from(["{}", "img-{:04}", "lf.{:03}"]), st.booleans())
def test_a_running_index_fills_the_grid_by_rows_or_columns(grid, first, step, pattern, by_columns):
    def name(u, v):
        return pattern.format(first + step * (v * grid[0] + u if by_columns else u * grid[1] + v))

    assert_found(table(grid, name), grid=grid, column_first=by_columns)


@given(
    st.tuples(st.integers(3, 6), st.integers(3, 6)), st.sampled_from(["{u}_{v}", "{n}_{u}_{v}", "x{v}_y{u}"]), st.data()
)
def test_a_missing_view_or_inner_row_is_never_passed_over(grid, pattern, data):
    names = table(grid, lambda u, v: pattern.format(n=u * grid[1] + v, u=u, v=v))
    lost = data.draw(st.sampled_from([[name] for name in np.ravel(names)] + names[1:-1]))
    with pytest.raises(ValueError, match="is missing"):
        arranged(set(np.ravel(names)) - set(lost))


@pytest.mark.parametrize(
    "name",
    [
        lambda u, v: f"u-{u}_v-{v}",
        lambda u, v: f"{u - 3}_{v - 4}",
        lambda u, v: f"view-{u + 9}-{v + 8}",
        lambda u, v: f"u{u - 1}_v{v - 2}".replace("-", "\N{MINUS SIGN}"),
        lambda u, v: f"x{0.5 * v - 0.5:g}_y{0.5 * u - 0.5:g}",
        lambda u, v: f"cam_{u - 1:.2f}_{v - 1.5:.2f}",
        lambda u, v: f"x{v - 1:+}_y{u - 1:+}".replace("-", "m").replace("+", "p"),
        lambda u, v: f"dx{v}mm_dy{u}mm",
        lambda u, v: f"shot_{4 * u + (3 - v if u % 2 else v)}_{10 * u - 10}_{10 * v - 10}",
        lambda u, v: f"cam{4 * u + v}_{0.5 * v:.1f}_{-0.5 * u:.1f}",
        lambda u, v: f"camCol{v}camRow{u}",
        lambda u, v: f"{v}x_{u}y",
        lambda u, v: f"col{v}_{u}",
        lambda u, v: f"lf {u + 1}.{v + 8}",
        lambda u, v: f"lf.2.{u}.{v}",
        lambda u, v: f"{u + 1:02}{v + 1:02}",
        lambda u, v: f"u{u}_v{v}_x{9 - 3 * u}_y{v / 3:.3f}",
        lambda u, v: f"out_{u:02}_{v:02}_{-381.5 - u - v / 7:.6f}_{1e-5 * (v + 1):g}_",
        lambda u, v: f"mask_{u}_{v}",
    ],
)
def test_spellings(name):
    assert_found(table((3, 4), name), ["preview_1.png", "preview_2.png"])


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"cam{n}_{n % 3 * 10 - 10:.1f}_{n // 3 * 10 - 10:.1f}",
        lambda n: f"cam{n}_{n % 3 * 10 - 10}_{n // 3 * 10 - 10}",
        lambda n: f"IMG_{n + 98:04}_20240501{120000 + n * n}",
        lambda n: f"frame{5 * n}",
    ],
)
def test_a_running_index_outranks_coordinates_and_times(name):
    assert_found(table((3, 3), lambda u, v: name(3 * u + v)))


@pytest.mark.parametrize("scene", ["", "mask_"])
@pytest.mark.parametrize("beside", ["{}_label", "{}.depth", "seg_{}", "{}_gtDisparityMap", "{}-normals"])
def test_files_beside_each_view_are_passed_over(scene, beside):
    views = table((2, 3), lambda u, v: f"{scene}{u}_{v}")
    assert_found(views, [f"{beside.format(name[:-4])}.png" for name in np.ravel(views)])


def test_a_views_name_with_a_further_word_is_passed_over_aloud():
    views = table((2, 3), lambda u, v: f"view_{u}_{v}")
    with pytest.warns(UserWarning, match=r"not those like view_0_0_z\.png"):
        assert_found(views, np.char.replace(np.ravel(views), ".png", "_z.png"))


def test_labels_make_one_row_of_views_clear():
    assert_found(table((1, 9), lambda u, v: f"row4_col{v}"))


def test_numbers_that_skip_unevenly_need_the_grid():
    views = table((3, 4), lambda u, v: f"{(0, 3, 7)[u]}_{(-2, -1, 1, 2)[v]}")
    with pytest.raises(ValueError, match="--grid"):
        arranged(np.ravel(views))
    assert_found(views, grid=(3, 4))


def test_several_light_fields_in_one_folder_are_refused():
    with pytest.raises(ValueError, match="a folder of its own"):
        arranged(f"scene{n}_{u}_{v}.png" for n, u, v in np.ndindex(2, 3, 3))
