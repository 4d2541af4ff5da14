import io
import itertools

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import lfrestore as lfr
from lfrestore import viz
from lfrestore.viz.images import as_pixels


@pytest.fixture(scope="module")
def scene():
    return lfr.data.example_scene((3, 5), (48, 64))


def pictures(figure):
    return [np.asarray(image.get_array()) for axes in figure.axes for image in axes.images]


FIGURES = {
    "view_grid": viz.view_grid,
    "epis": viz.epis,
    "refocused": viz.refocused,
    "disparity_map": viz.disparity_map,
    "occlusion_maps": viz.occlusion_maps,
    "center_views": lambda x: viz.center_views({"$\\nonsense{": x, "other": x}),
    "compare": lambda x: viz.compare({"$\\nonsense$": x.data * 0.9}, x, boxes=2),
    "compare without a reference": lambda x: viz.compare({"alone": x}),
}


@pytest.mark.parametrize("cut", [np.s_[:], np.s_[:, 1, :, :13], np.s_[0, :2, :12]], ids=["whole", "tall", "wide"])
@pytest.mark.parametrize("draw", FIGURES.values(), ids=FIGURES)
def test_figures_fit_a_page_and_nothing_overlaps(scene, draw, cut):
    figure = draw(scene[cut] if cut == np.s_[:] else lfr.LightField(scene[cut].data[:, :, :1]))
    assert Image.open(io.BytesIO(figure._repr_png_())).size <= (7.1 * figure.dpi,)
    boxes = [axes.get_position().padded(-1e-6) for axes in figure.axes]
    assert all(box.x0 >= 0 and box.y0 >= 0 and box.x1 <= 1 and box.y1 <= 1 for box in boxes)
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_epis_are_the_light_fields_own_lines(scene):
    _, horizontal, vertical = pictures(viz.epis(scene, y=7, x=50))
    views = (255 * scene.numpy("u v h w c")).round()
    assert np.array_equal(horizontal, views[1, :, 7]) and np.array_equal(vertical, views[:, 2, :, 50].swapaxes(0, 1))


def test_a_comparison_finds_the_difference_and_gives_the_scores(scene):
    spoilt = scene.data.clone()
    spoilt[..., 30:40, 50:60] = 0
    figure = viz.compare({"spoilt": spoilt}, scene)
    (box,) = figure.axes[0].patches
    assert box.get_bbox().contains(50, 30) and box.get_bbox().contains(59, 39)
    assert (pictures(figure)[1].sum(-1) == 0).sum() >= 100
    assert f"{lfr.metrics.psnr(spoilt, scene):.2f} / {lfr.metrics.ssim(spoilt, scene):.4f}" in [
        text.get_text() for text in figure.texts
    ]
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"Type3" not in file.getvalue()


@pytest.mark.parametrize(("count", "width"), [(1, 7), (2, 3.3), (5, 3.3), (9, 6.875)])
def test_a_comparison_has_the_width_asked_for_and_an_error_map_for_each_box(scene, count, width):
    spoilt, boxes = scene.data.clone(), [(0, 0, 16), (30, 40, 12)]
    spoilt[..., 30:, 40:] = 0
    methods = {f"net (channels={16 * number})": spoilt for number in range(count)}
    figure = viz.compare(methods, scene, boxes=boxes, width=width)
    assert figure.get_figwidth() == width and figure.bbox_inches.padded(0.01).contains(*figure.get_tightbbox().max)
    places = [axes.get_position().padded(-1e-6) for axes in figure.axes]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(places, 2))
    maps = [axes for axes in figure.axes if axes.images and axes.images[0].get_array().ndim == 2]
    assert len(maps) == 2 * count
    for number, (axes, outline) in enumerate(zip(maps[-2:], figure.axes[0].patches, strict=True)):
        assert axes.spines["top"].get_edgecolor() == outline.get_edgecolor()
        assert axes.texts[0].get_text() == str(number + 1) and axes.images[0].get_array().any() == bool(number)


def test_refocusing_corrects_for_a_mirrored_axis():
    scene = lfr.data.example_scene((5, 5), (128, 160)).data
    mirrored, *either = (pictures(viz.refocused(x, 2))[0] for x in (scene.flip(0), scene, scene.flip(0, 1)))
    assert any(np.array_equal(mirrored, picture) for picture in either)


def test_an_orbit_shows_the_outer_views_in_turn(scene, tmp_path):
    viz.animate(scene, tmp_path / "orbit.png")
    places = {as_pixels(scene.data[u, v]).tobytes(): (u, v) for u in range(3) for v in range(5)}
    with Image.open(tmp_path / "orbit.png") as animation:
        path = [places[frame.convert("RGB").tobytes()] for frame in ImageSequence.Iterator(animation)]
    assert {(1, 0), (1, 4), (0, 2), (2, 2)} <= set(path) and (1, 2) not in path
    assert np.abs(np.diff([*path, path[0]], axis=0)).max() == 1


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_a_sweep_of_focus_loops(scene, tmp_path, suffix):
    viz.animate(scene, tmp_path / f"focus.{suffix}", "focus")
    with Image.open(tmp_path / f"focus.{suffix}") as animation:
        assert (animation.n_frames, animation.size, animation.info["loop"]) == (30, (64, 48), 0)
    with pytest.raises(FileExistsError):
        viz.animate(scene, tmp_path / f"focus.{suffix}")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda x: viz.compare({"cut": x[..., :40]}, x), "whole number of times smaller"),
        (lambda x: viz.compare({"a": x}, boxes=[(40, 0, 16)]), "within views of 48x64"),
        (lambda x: viz.compare({"a": x.data * torch.nan}), "NaN"),
        (lambda x: viz.epis(x, y=48), "within views"),
        (lambda x: viz.disparity_map(x, x.data), "maps of one shape"),
        (lambda x: viz.animate(x, "film.mp4"), ".gif"),
    ],
)
def test_what_cannot_be_drawn_is_explained(scene, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(scene)


@pytest.mark.filterwarnings("ignore::lfrestore.OrientationWarning")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_capture_with_its_estimated_disparity_is_drawn_in_focus(axis):
    mirrored = lfr.LightField(lfr.data.example_scene(grid=(3, 5), size=(96, 128)).data.flip(axis))
    estimated = lfr.restore(mirrored, "plane_sweep")
    assert np.array_equal(*(pictures(viz.refocused(each, 1.0))[0] for each in (mirrored, estimated)))


def test_occlusion_maps_keep_the_order_of_a_mirrored_captures_views(scene):
    views = scene.data.flip(0)
    views[0, -1] = 0
    mosaic = pictures(viz.occlusion_maps(lfr.LightField(views, scene.disparity)))[0]
    height, width = scene.size
    assert mosaic[:height, -width:].mean() < 0.9 * mosaic[-height:, -width:].mean()


def test_luma_is_not_scored_against_rgb(scene):
    with pytest.raises(ValueError, match="rgb_to_luma"):
        viz.compare({"luma": lfr.ops.rgb_to_luma(scene.data)}, scene)


def test_an_error_map_takes_its_inputs_from_any_two_devices():
    class Elsewhere(torch.Tensor):
        """Refuses to meet a CPU tensor, as one on a GPU does."""

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def __sub__(self, other):
            raise RuntimeError("expected all tensors to be on the same device")

    for shape in ((2, 3, 3, 8, 9), (8, 9)):
        first, second = torch.rand(2, *shape)
        assert torch.equal(lfr.viz.error_map(first.as_subclass(Elsewhere), second), lfr.viz.error_map(first, second))
