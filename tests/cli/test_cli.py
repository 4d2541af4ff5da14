import itertools
import json
import re
import signal
import threading

import h5py
import pytest
import torch

import lfrestore as lfr
from lfrestore.cli import app, main
from lfrestore.cli.options import Reading


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    scenes = lfr.data.render_scenes(1, (2, 3), (36, 40), textures=torch.rand(1, 3, 64, 64))
    lfr.save(lfr.LightField(scenes.views[0], scenes.center_disparity[0]), "scene")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capfd.readouterr()
        return stop.value.code, printed.out, printed.err

    # A shell starts its background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    signal.signal(signal.SIGINT, inherited)


def test_restore_writes_what_python_returns(run):
    assert run("restore scene -o out.h5 --model oht_t --scale 4 --views 1x2")[0] == 0
    assert torch.equal(lfr.load("out.h5").data, lfr.restore(lfr.load("scene"), "oht_t", views=(1, 2)).data)


def test_restore_takes_an_underwater_look(run):
    run("restore scene -o faithful.h5 --model geodiff_lf_tiny --look faithful")
    expected = lfr.restore(lfr.load("scene"), lfr.create_model("geodiff_lf_tiny", pretrained=True, look="faithful"))
    torch.testing.assert_close(lfr.load("faithful.h5").data, expected.data, atol=1 / 255, rtol=0)
    assert (lfr.restore(lfr.load("scene"), "geodiff_lf_tiny").data - expected.data).abs().max() > 4 / 255
    status, _, error = run("restore scene -o other.h5 --model bicubic --look vivid")
    assert status and "look" in error


def test_several_inputs_get_a_folder_each(run):
    assert run("convert scene other.v2.h5")[0] == 0
    assert run("restore scene other.v2.h5 -o out --model bicubic --scale 2")[0] == 0
    assert torch.equal(lfr.load("out/scene").data, lfr.load("out/other.v2").data)
    assert "2x3 views of 72x80, RGB" in run("info out/scene")[1]


def test_a_linked_input_keeps_its_own_name(run, tmp_path):
    (tmp_path / "link").symlink_to("scene")
    assert run("restore scene link -o out --model bicubic")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["link", "scene"]


def test_train_then_restore_from_the_weights_alone(run):
    small = "steps=1 batch=1 patch=6 textures=1 optimizer=adam"
    assert run(f"train oht_t_x4 -o run {small} arguments.scale=3 --seed 4")[0] == 0
    assert run("degrade scene -o small --scale 4")[0] == 0
    assert "2x3 views of 27x30" in run("restore small -o out --weights run/last.safetensors")[1]


def test_disparity_is_written_and_scored(run):
    status, printed, _ = run("disparity scene -o d.pfm --range -3 4")
    assert status == 0 and "BadPix(0.07)" in printed
    assert -3 <= lfr.load("d.pfm").min() < lfr.load("d.pfm").max() <= 4


def test_convert_through_every_format_and_back(run):
    steps = ["scene", "a.mat", "b.npz", "c.npy", "d.h5", "e.png --out-layout macropixel"]
    for source, target in itertools.pairwise(steps):
        assert run(f"convert {source} {target}")[0] == 0
    assert run("convert e.png back --layout macropixel --grid 2x3")[0] == 0
    assert torch.equal(lfr.load("back").data, lfr.load("scene").data)


def test_restore_enlarges_the_small_views_of_basiclfsrs_files(run):
    assert run("convert scene SR_2x3_2x/Set/a.h5 --out-layout basiclfsr")[0] == 0
    assert "2x3 views of 36x40" in run("restore SR_2x3_2x/Set/a.h5 -o out --model bicubic --scale 2")[1]
    assert "x2, 2x3 views" in run("bench SR_2x3_2x --model bicubic --views 2x3")[1]


def test_a_folder_of_photographs_is_restored_one_by_one(run):
    assert run("restore scene --grid 1x1 -o out --model gray_world")[0] == 0
    expected = lfr.restore(lfr.load("scene/view_02_03.png"), "gray_world")
    torch.testing.assert_close(lfr.load("out/view_02_03.png").data, expected.data, atol=0.51 / 255, rtol=0)


def test_degrade_adds_water(run):
    assert run("degrade scene -o wet.h5 --water coastal --depth 3 --seed 2")[0] == 0
    assert torch.equal(
        lfr.load("wet.h5").data, lfr.data.add_water(lfr.load("scene"), lfr.data.Water("3C", 3), seed=2).data
    )


def test_info_and_restore_say_that_an_axis_is_mirrored(run):
    settings = lfr.data.SceneSettings(disparity=(2, 2))
    lfr.save(lfr.data.render_scenes(1, (3, 3), (64, 72), seed=3, settings=settings).views[0].flip(1), "mirrored.h5")
    assert "is mirrored" in run("info mirrored.h5")[1]
    assert "note: one angular axis is mirrored" in run("disparity mirrored.h5 -o a.pfm")[2]
    assert "mirrored" not in run("disparity mirrored.h5 -o b.pfm --orientation keep")[2]


def test_bench_writes_its_reports_and_fails_on_an_unread_scene(run, tmp_path):
    assert run("convert scene data/Set/a.mat")[0] == 0
    line = "bench data --model bicubic --model bilinear --scale 2 --views 1x3"
    status, printed, _ = run(f"{line} --json s.json --csv s.csv --markdown s.md --latex s.tex")
    score = json.loads((tmp_path / "s.json").read_text())["runs"][1]["datasets"]["Set"]["psnr"]
    assert status == 0 and str(score) in (tmp_path / "s.csv").read_text()
    assert all(f"{score:.3f}/" in text for text in (printed, *((tmp_path / n).read_text() for n in ("s.md", "s.tex"))))
    (tmp_path / "data/Set/b.mat").write_text("junk")
    status, printed, error = run(line)
    assert status == 1 and "Set/b" in error and error.count("\n") == 1 and f"{score:.3f}" not in printed


def test_models_lists_shipped_weights(run):
    assert re.search(r"oht_t +super_resolution +1.29 M +at scale 2 +43.\d\d dB on buddha", run("models")[1])


def test_view_writes_a_page_that_names_no_folder(run, tmp_path):
    assert run(f"view {tmp_path / 'scene'} scene -o page.html")[0] == 0
    page = (tmp_path / "page.html").read_text()
    assert "<title>scene (1), scene (2)</title>" in page and tmp_path.name not in page
    assert "exists already" in run("view scene -o page.html")[2]


def test_scenes_are_read_and_written_while_another_is_restored(run, monkeypatch):
    for name in "abc":
        run(f"convert scene {name}.h5")
    restoring, overlaps = threading.Barrier(3, timeout=60), []

    def meeting(owner, name, call_number):
        original, calls = getattr(owner, name), itertools.count(1)

        def call(*arguments, **options):
            if next(calls) == call_number:
                overlaps.append(restoring.wait())
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    meeting(Reading, "read", 3), meeting(lfr.inference, "restore", 2), meeting(lfr.io, "save", 1)
    assert run("restore a.h5 b.h5 c.h5 -o out --model bicubic")[0] == 0
    assert sorted(overlaps) == [0, 1, 2] and lfr.load("out/c").size == (144, 160)


def test_bad_scenes_are_named_and_the_rest_are_restored(run, tmp_path):
    (tmp_path / "bad.h5").write_text("not HDF5")
    lfr.save(lfr.load("scene")[0], "row.h5")
    status, _, error = run("restore bad.h5 scene row.h5 -o out --model bicubic --views 2x3")
    assert status == 1 and "bad.h5 is damaged" in error and "2 of 3 inputs were not restored: bad.h5, row.h5" in error
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["scene"] and lfr.load("out/scene").grid == (2, 3)


@pytest.mark.parametrize(
    "line",
    [
        "restore scene -o out/views --model bicubic",
        "disparity scene -o out/map.pfm",
        "degrade scene -o out/wet.h5 --water II",
        "convert scene out/scene.mat",
        "view scene -o out/page.html",
        "bench scene --model bicubic --views 1x3 --json out/scores.json",
    ],
)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_before_a_file_is_in_place_leaves_nothing(run, tmp_path, monkeypatch, line, stop):
    for move in ("rename", "replace"):
        monkeypatch.setattr(type(tmp_path), move, lambda *_: signal.raise_signal(stop))
    status, _, error = run(line)
    assert status == 130 and "Traceback" not in error
    assert not list((tmp_path / "out").iterdir())


def test_ctrl_c_that_hdf5_would_swallow_still_stops_the_write(run, tmp_path, monkeypatch):
    class Interrupted:
        def __del__(self):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    once = iter([Interrupted])
    monkeypatch.setattr("h5py.AttributeManager.__setitem__", lambda *_: next(once, int)() and None)
    assert run("convert scene out/scene.h5 --views 1x1")[0] == 130 and not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("command", [command.callback.__name__ for command in app.registered_commands])
def test_help_has_an_example(run, command):
    assert f"Example: lfrestore {command}" in run(f"{command} --help")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("restore scene", "Missing option"),
        ("view scene -o page.png", "as an .html file"),
        ("restor scene", "No such command"),
        ("restore absent -o out", "no file or folder at absent"),
        ("restore scene -o scene", "--overwrite"),
        ("restore scene -o out --model oht_x", "did you mean"),
        ("restore scene -o out --model oht_s", "no weights ship"),
        ("restore scene -o out --model oacc", "lfrestore disparity"),
        ("restore scene -o out --weights scene/view_01_01.png", "not a whole safetensors file"),
        ("restore scene -o out --views 5", "UxV"),
        ("restore scene -o out --views 5x5", "within the 2x3 grid"),
        ("restore scene -o out --model bicubic --scale 100000", "--views"),
        ("restore scene -o out --model bicubic --scale 0", "scale must be"),
        ("restore scene -o out.gif", "cannot write .gif"),
        ("restore scene ./scene -o out", "would both be written"),
        ("restore scene/disparity.pfm -o out", "is a disparity map"),
        ("disparity scene -o out.pfm --model oacc", "takes 5x5 views"),
        ("disparity scene -o out.pfm --model bicubic", "estimates no disparity"),
        ("restore scene -o scene/view_01_01.png/out", "not a writable folder"),
        ("train oacc -o out arguments.max_disparity=2.5", "cannot be built"),
        ("bench scene", "name a model"),
        ("bench scene --model epit", "no weights ship"),
        ("bench scene --model bicubic", "within the 2x3 grid"),
        ("bench scene --model bicubic --protocol ful-frame", "did you mean"),
        ("bench scene --model bicubic --tile 8", "fixes the tiles"),
        ("restore scene -o out --model absent.py", "no Python file"),
        ("convert scene out.jpg --bits 16", "hold 8 bits"),
        ("train basiclfsr -o out", "no file or folder at datasets"),
        ("degrade scene -o out", "at least one of"),
        ("degrade scene -o out --water 2C", "unknown water type"),
        ("restore scene -o out --model geodiff_lf", "no weights ship"),
        ("restore scene -o out --backbone sd", "has no backbone"),
        ("train nothing -o out", "unknown recipe"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run, tmp_path, line, message):
    status, _, error = run(line)
    assert status != 0 and message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["scene"]


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    "line",
    [
        "convert in.h5 out",
        "degrade in.h5 -o out --scale 2",
        "degrade in.h5 -o out --water II",
        "restore in.h5 -o out --model bicubic",
    ],
)
def test_commands_write_the_depth_that_came_in(run, line, bits):
    run(f"convert scene deep --bits {bits}"), run("convert deep in.h5")
    assert f"{bits} bits" in run(line)[1] and lfr.load("out").bits == bits


@pytest.mark.parametrize(
    "out", ["a", "a.h5", "a.mat", "a.npz", "a.npy", "a.png", "SR_2x3_3x/a.h5 --out-layout basiclfsr"]
)
def test_convert_describes_what_reads_back(run, out):
    said = run(f"convert scene {out}")[1].split(": ")[1]
    loaded = lfr.load(out.split()[0])
    assert said.startswith(loaded.summary) and ("disparity" in said) == (loaded.disparity is not None)


@pytest.mark.parametrize(
    "line",
    [
        "degrade scene -o ./scene/ --scale 4",
        "convert link scene --views 1x1",
        "convert scene scene/view_01_01.png",
        "convert scene/view_01_01.png scene",
        "restore scene/view_01_01.png scene/view_01_02.png -o scene --model bicubic",
        "disparity scene -o scene/disparity.pfm",
    ],
)
def test_a_refusal_says_that_the_input_would_be_lost(run, tmp_path, line):
    (tmp_path / "link").symlink_to("scene")
    status, _, error = run(line)
    assert status == 1 and "the input" in error


def test_a_saved_estimate_is_not_scored_against(run):
    run("convert scene plain.npy"), run("convert plain.npy plain")
    assert run("disparity plain -o plain/disparity.pfm")[0] == 0
    status, printed, _ = run("disparity plain -o again.pfm")
    assert status == 0 and "BadPix" not in printed and "estimated" in run("info plain")[1]


def test_missing_inputs_do_not_stop_the_others(run, tmp_path):
    status, _, error = run("restore absent gone.png scene -o out --model bicubic")
    assert status == 1 and "2 of 3 inputs" in error and [path.name for path in tmp_path.glob("out/*")] == ["scene"]


def test_inputs_of_one_name_are_told_apart_by_folder_and_suffix(run, tmp_path):
    results = {"set/a/lf.h5": "a/lf_h5", "set/a/lf.npy": "a/lf_npy", "set/b/lf.h5": "b/lf", "set/b.h5": "b"}
    for level, source in enumerate(results):
        lfr.save(torch.full((1, 2, 1, 8, 8), level / 4), source)
    assert run(f"restore {' '.join(results)} -o out --model bicubic")[0] == 0
    assert [round(4 * float(lfr.load(f"out/{name}").data.mean())) for name in results.values()] == [0, 1, 2, 3]


def test_a_batch_keeps_photographs_and_quilts_as_images(run, tmp_path):
    run("convert scene mosaic.png"), run("convert scene q_qs3x1a1.1.jpg --views 1x3")
    assert run("restore mosaic.png q_qs3x1a1.1.jpg scene/view_01_01.png -o out --model bicubic")[0] == 0
    grids = {path.name: lfr.load(path).grid for path in tmp_path.glob("out/*")}
    assert grids == {"mosaic": (2, 3), "q_qs3x1a1.1.png": (1, 3), "view_01_01.png": (1, 1)}


def test_photographs_in_hidden_folders_are_left_alone(run, tmp_path):
    for name in ("a.png", "trip/b.png", ".ipynb_checkpoints/a-checkpoint.png", "trip/.cache/x/c.png"):
        lfr.save(torch.rand(1, 1, 3, 8, 8), f".photos/{name}")
    assert run("restore .photos --grid 1x1 -o out --model gray_world")[0] == 0
    assert sorted(path.name for path in tmp_path.glob("out/*")) == ["a.png", "b.png"]


def test_an_unforeseen_error_is_one_line_unless_asked(run, monkeypatch):
    monkeypatch.setattr(lfr.inference, "restore", lambda *_, **__: {}["key"])
    status, _, error = run("restore scene -o out --model bicubic")
    assert status == 1 and error.count("\n") == 1 and "KeyError at" in error and "test_cli.py" in error
    assert "Traceback" in run("--traceback restore scene -o out --model bicubic")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info ~nobody-of-this-name/scene", "no file or folder"),
        ("convert scene loop", "leads nowhere"),
        ("convert scene loop/a.h5", "not a writable folder"),
        ("info version.h5", "a number was expected"),
    ],
)
def test_odd_paths_and_headers_get_their_own_error(run, tmp_path, line, message):
    (tmp_path / "loop").symlink_to("loop")
    with h5py.File("version.h5", "w") as file:
        file.attrs["lfrestore_format_version"] = "one"
    assert message in run(line)[2]


def test_numbered_photographs_are_refused_unless_a_grid_is_stated(run, tmp_path):
    for number, (u, v) in enumerate(itertools.product(range(2), repeat=2)):
        lfr.save(lfr.data.example_scene((1, 1), (48, 56), seed=number), f"photos/{number}.png")
        lfr.save(lfr.load("scene")[u, v], f"views/{number}.png")
    status, _, error = run("restore photos views -o out --model bicubic")
    assert status == 1 and "--grid 1x1" in error and [path.name for path in tmp_path.glob("out/*")] == ["views"]
    assert "2x2 views" in run("restore photos -o stated --model bicubic --grid 2x2")[1]
    (tmp_path / "photos/3.png").unlink()
    assert "--grid 1x1" in run("restore photos -o three --model bicubic")[2]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_scene_is_scored_with_its_truths_sign(run, axis):
    scene = lfr.data.example_scene((3, 3), (64, 72))
    lfr.save(scene, "a.h5"), lfr.save(lfr.LightField(scene.data.flip(axis), scene.disparity), "b.h5")
    (_, right, _), (_, mirrored, note) = (run(f"disparity {name}.h5 -o {name}.pfm") for name in "ab")
    assert right.splitlines()[1] == mirrored.splitlines()[1] and "mirrored" in note
